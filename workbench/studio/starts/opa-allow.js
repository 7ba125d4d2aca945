import { block, pass } from "wanaku:evaluator/response";

/** @param {import("wanaku:evaluator/types").EvaluationContext} ctx */
export function evaluate(ctx) {
  let decision;
  try {
    decision = JSON.parse(ctx.llmResult);
  } catch {
    // Refused below.
  }
  if (decision?.engine !== "opa") return block("denied by policy: invalid_decision");
  if (decision.allow === true) return pass();
  block(`denied by policy: ${typeof decision.reason === "string" ? decision.reason : "not_allowed"}`);
}
