// What a component for previews does on each run: it asks the host for the action.
import { source } from "workbench:preview/host";
import { loadOrFail } from "./runtime.js";

export const preview = (ctx, options) => loadOrFail(source(), options)(ctx);
