import { Empty, NoEvaluator } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";
import { EditorPanes } from "./trace.jsx";

const INSTEAD = {
  opa: "Its Rego is under Policy, or on the OPA server.",
  provenance: "It asks no model. Its lists are under Evaluator.",
  passthrough: "The action gets the request as it is.",
};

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
          <p>{INSTEAD[state.engine]} You can choose another engine under Evaluator.</p>
        </Empty>
      )}
    </EditorPanes>
  );
}
