// What a component for previews does on each run: it asks the host for the action.
import { source } from "workbench:preview/host";
import { fail, load } from "./runtime.js";

export function preview(ctx, options) {
  let action;
  try {
    action = load(source(), options);
  } catch (description) {
    fail(String(description));
  }
  return action(ctx);
}
