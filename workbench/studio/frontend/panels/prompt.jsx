import { Empty, NoEvaluator } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";
import { EditorPanes } from "./trace.jsx";

export function PromptPanel() {
  const state = usePanelState("prompt");
  if (!state) return <NoEvaluator title="Prompt" />;
  const title = state.engine === "typesafe-system-one" ? "Question" : "Prompt";
  return (
    <EditorPanes title={title} part="exchange">
      {state.document ? (
        <Editor doc={state.document} label={title} place="wanaku.yaml" />
      ) : (
        <Empty title={`The ${state.engine} engine has no prompt`}>
          <p>
            {state.engine === "opa"
              ? "Its Rego is under policy/, or on the OPA server."
              : "The action gets the request as it is."}{" "}
            You can choose another engine under Evaluator.
          </p>
        </Empty>
      )}
    </EditorPanes>
  );
}
