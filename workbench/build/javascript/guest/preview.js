// The component that previews run in. It has every polyfill, and asks the host for the action.
import "./polyfills/clone.js";
import "./polyfills/url.js";
import { source } from "workbench:preview/host";
import { fail, load } from "./runtime.js";

export function evaluate(ctx) {
  let action;
  try {
    action = load(source(), { runsPromises: false });
  } catch (description) {
    fail(String(description));
  }
  action(ctx);
}
