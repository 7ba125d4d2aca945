import { Empty, NoEvaluator, Pane } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";
import { Consequences } from "./trace.jsx";

export function PromptPanel() {
  const sheet = usePanelState("prompt");
  if (!sheet) return <NoEvaluator title="Prompt" />;
  const title = sheet.engine === "typesafe-system-one" ? "Question" : "Prompt";
  return (
    <>
      <Pane title={title} flush>
        {sheet.document ? (
          <Editor doc={sheet.document} label={title} place="wanaku.yaml" />
        ) : (
          <Empty title={`The ${sheet.engine} engine has no prompt`}>
            <p>
              {sheet.engine === "opa"
                ? "Its policy lives on the OPA server."
                : "The action gets the request as it is."}{" "}
              You can choose another engine under Evaluator.
            </p>
          </Empty>
        )}
      </Pane>
      <Consequences part="exchange" />
    </>
  );
}
