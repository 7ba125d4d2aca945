import { ActionPanel } from "../panels/action.jsx";
import { EvaluatorPanel } from "../panels/evaluator.jsx";
import { PolicyPanel } from "../panels/policy.jsx";
import { PromptPanel } from "../panels/prompt.jsx";
import { SchemaPanel } from "../panels/schema.jsx";
import css from "./write.css";

export default {
  title: "Write",
  // As in groups/write.py.
  tabs: {
    evaluator: EvaluatorPanel,
    policy: PolicyPanel,
    prompt: PromptPanel,
    schema: SchemaPanel,
    action: ActionPanel,
  },
  signs: [],
  css,
};
