import { warn } from "wanaku:evaluator/log";
import { copyToolToNamespace, getTool, listToolsInNamespace } from "wanaku:evaluator/registry";
import { filterTools, pass } from "wanaku:evaluator/response";

/** @param {import("wanaku:evaluator/types").EvaluationContext} ctx */
export function evaluate(ctx) {
  const names = chosenNames(ctx.llmResult);
  if (!names) {
    warn("The engine's result is not a JSON array of tool names, so the list is not filtered");
    return pass();
  }
  const own = new Set(listToolsInNamespace(ctx.namespace).map((tool) => tool.name));

  // A model may pick shared tools, and never those of someone else's namespace.
  const kept = names.filter((name) => {
    const tool = getTool(name);
    if (!tool || (tool.namespace ?? "default") !== "default") return own.has(name);
    copyToolToNamespace(name, ctx.namespace);
    return true;
  });
  filterTools(kept);
}

function chosenNames(text) {
  try {
    const names = JSON.parse(text);
    return names.every((name) => typeof name === "string") ? names : undefined;
  } catch {
    return undefined;
  }
}
