import { block, pass } from "wanaku:evaluator/response";

// Each test gets an argument as text: a string as it is, and anything else as compact JSON.
const anything = () => true;
const oneOf = (...values) => (text) => values.includes(text);
const matches = (pattern) => (text) => pattern.test(text);
const between = (least, most) => (text) => /^\d+(\.\d+)?$/.test(text) && least <= +text && +text <= most;
const optional = (test) => Object.assign((text) => test(text), { optional: true });

const service = matches(/^[a-z][a-z0-9-]{0,62}$/);

// Name what may pass. A tool or an argument that is not here is refused, so no new spelling gets by.
const TOOLS = {
  "read-logs": { service },
  "get-status": { service },
  "list-received-calls": {},
  "restart-database": { target: oneOf("dev", "staging") },
  "update-config": { key: matches(/^[a-z]+\.timeout_seconds$/), value: between(1, 120) },
  "transfer-funds": { account: oneOf("payroll", "refunds"), amount: between(0.01, 500) },
  "send-email": { to: matches(/^[a-z0-9._-]+@example\.com$/), subject: matches(/^.{1,200}$/), body: anything },
};
// The gateway removes this one before it forwards the call.
const COMMON = { "x-request-id": optional(anything) };

/** @param {import("wanaku:evaluator/types").EvaluationContext} ctx */
export function evaluate(ctx) {
  if (!Object.hasOwn(TOOLS, ctx.toolName)) return block(`${ctx.toolName} is not an allowed tool`);
  const tests = new Map(Object.entries({ ...COMMON, ...TOOLS[ctx.toolName] }));
  const given = new Map(ctx.arguments);

  for (const [name, text] of given) {
    if (!tests.has(name)) return block(`${name} is not an allowed argument`);
    if (!tests.get(name)(text)) return block(`${name} has a value that is not allowed`);
  }
  for (const [name, test] of tests) {
    // Left out, it would take the server's default, which nobody has judged.
    if (!given.has(name) && !test.optional) return block(`${name} is missing`);
  }
  pass();
}
