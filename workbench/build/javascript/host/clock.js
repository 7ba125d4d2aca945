// Whether an action needs the clock. Wanaku's policy simulation refuses one that imports it.
import { keyOf } from "./syntax.js";

// Each leads to the clock, or to any global under a name that is computed at run time.
const WAYS_IN = ["eval", "Function", "globalThis", "self", "performance", "crypto", "File"];

function dateReadsClock(parent, date) {
  if (parent.type === "NewExpression" && parent.callee === date)
    return parent.arguments.every(({ type }) => type === "SpreadElement");
  if (parent.object === date) return !["parse", "UTC"].includes(keyOf(parent));
  return !(parent.operator === "instanceof" && parent.right === date);
}

function globalReadsClock(node, parent) {
  if (node.name === "Date") return dateReadsClock(parent, node);
  // Random numbers are seeded by the time.
  if (node.name === "Math") return parent.object !== node || (keyOf(parent) ?? "random") === "random";
  return WAYS_IN.includes(node.name);
}

export function mayReadClock(program) {
  // A date's constructor is Date, and a function's is Function.
  const readsConstructor = (node) => node.type !== "MethodDefinition" && keyOf(node) === "constructor";
  return (
    program.unbound.some((node) => globalReadsClock(node, program.parentOf(node))) ||
    program.nodes.some(readsConstructor)
  );
}
