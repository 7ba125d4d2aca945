// Searches whatever the tool's name chooses, as an author would without thinking of its cost.
import { getHistory } from "wanaku:evaluator/conversation";
import { listTools } from "wanaku:evaluator/registry";
import { block } from "wanaku:evaluator/response";
import { getTexts } from "workbench:evaluator/output";

const RISKS = [/\b(?:\d[ -]?){13,16}\b/, /ignore (all )?previous instructions/i, /drop\s+table|rm\s+-rf/i];

export function evaluate(ctx) {
  const values = () => ctx.arguments.map(([, value]) => value);
  const texts = {
    arguments: values,
    json: () => JSON.parse(values()[0]).map((row) => row.note),
    history: () => getHistory(ctx.conversationId).map((message) => message.content),
    catalog: () => listTools().map((tool) => tool.description),
    output: getTexts,
  }[ctx.toolName]();
  for (const text of texts) {
    if (text.toLowerCase().includes("secret key") || RISKS.some((risk) => risk.test(text))) return block("found");
  }
}
