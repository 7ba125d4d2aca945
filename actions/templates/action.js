import { block, pass, rejectMalformed, warn } from "wanaku:evaluator/response";
import { verifyLlmResult } from "wanaku:evaluator/validation";

/** @param {import("wanaku:evaluator/types").EvaluationContext} ctx */
export function evaluate(ctx) {
  let verdict;
  try {
    verdict = JSON.parse(verifyLlmResult(ctx.llmResult));
  } catch (error) {
    return rejectMalformed(`The verdict cannot be read: ${error.message}`);
  }
  const reason = typeof verdict?.reason === "string" ? verdict.reason : "no reason given";

  // Name what may pass. Anything unforeseen is refused.
  switch (verdict?.level) {
    case "green":
      return pass();
    case "yellow":
      return warn(reason);
    case "red":
      return block(`Blocked: ${reason}`);
    default:
      return rejectMalformed("The verdict has no level of green, yellow or red");
  }
}
