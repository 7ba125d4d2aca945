import { copyToolToNamespace, getTool, listToolsInNamespace } from "wanaku:evaluator/registry";
import { filterTools } from "wanaku:evaluator/response";

/** @param {import("wanaku:evaluator/types").EvaluationContext} ctx */
export function evaluate(ctx) {
  const names = chosenNames(ctx.llmResult);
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

// An exception fails the evaluation, so `on_failure` decides. Passing would list every tool.
function chosenNames(text) {
  const problem = (cause) => new Error(`The engine's result is not a JSON array of tool names: ${cause}`);
  let names;
  try {
    names = JSON.parse(text);
  } catch {
    throw problem(text.trimStart().startsWith("```") ? "it is inside a code fence" : "it is not JSON");
  }
  if (!Array.isArray(names)) throw problem("it is another kind of value");
  if (names.some((name) => typeof name !== "string")) throw problem("an item is not a string");
  return names;
}
