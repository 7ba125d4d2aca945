// What a QuickJS component does. The build makes the first call, which brings the action's script, and saves
// the memory after it. So every call that a gateway makes finds the action loaded.
import { loadOrFail } from "./runtime.js";

let action;

export function loadThenRun(ctx, options) {
  if (action) return action(ctx);
  action = loadOrFail(ctx.llmResult, options);
}
