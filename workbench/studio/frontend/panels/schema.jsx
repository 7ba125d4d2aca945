import { Button, Empty, Message, NoEvaluator, Text, Verdict, count, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useJob, useKept, usePanelState, useStore } from "../store.js";
import { EditorPanes } from "./trace.jsx";

export function SchemaPanel() {
  const [state, store] = [usePanelState("schema"), useStore()];
  const [preview, run] = [useJob("preview"), useJob("run")];
  const [example, setExample] = useKept(`schema.example of ${state?.name}`, null);
  const command = useCommand([state?.name, example]);
  if (!state) return <NoEvaluator title="Result schema" />;
  if (!state.document) {
    return (
      <EditorPanes title="Result schema" flush={false}>
        <Empty title={`The ${state.engine} engine takes no schema`}>
          <p>Only a language model's reply needs its shape checked.</p>
        </Empty>
      </EditorPanes>
    );
  }

  async function infer() {
    const { ok, value } = await command.run("schema.infer", { example });
    if (!ok) return;
    store.session(state.document).type(value);
    setExample(null);
  }

  const replies = (
    <>
      <h4>
        Latest replies <span class="wb-muted">against the saved schema</span>
      </h4>
      {state.failures.map(({ cause, cases }) => (
        <Message error={`The model gave no reply for ${count(cases, "case")}: ${cause}`} />
      ))}
      <Message error={preview?.error !== run?.error && preview?.error} />
      {!state.replies.length && !state.failures.length && (
        <p class="wb-muted">There are none from this connection yet. Run all asks the model.</p>
      )}
      <ul class="replies" aria-label="Latest replies">
        {state.replies.map((each) => (
          <li>
            <Verdict verdict={state.set && (each.error ? "failed" : "passed")} />{" "}
            {each.case ?? "Request form"}
            {each.scripted && <span class="wb-muted"> scripted by the case</span>}
            {each.recorded && <span class="wb-muted"> recorded</span>}
            {each.earlier && <span class="wb-warn"> to an earlier prompt</span>}
            <pre>{each.reply}</pre>
            {each.error && <p class="wb-bad">{each.error}</p>}
          </li>
        ))}
      </ul>
    </>
  );
  const tools = (
    <>
      {state.set && (
        <Button kind="quiet" onClick={() => command.run("schema.remove", { name: state.name })}>
          Remove
        </Button>
      )}
      <Button onClick={() => setExample(example === null ? (state.example ?? "") : null)}>
        From an example
      </Button>
    </>
  );
  return (
    <EditorPanes title="Result schema" tools={tools} below={replies}>
      <Editor
        doc={state.document}
        label="Result schema"
        place="wanaku.yaml"
        placeholder="No schema: any reply reaches the action. Write one as YAML or JSON."
      >
        {example !== null && (
          <div class="notice">
            <Text key={state.name} label="An example reply" multiline value={example} onType={setExample} />
            <div class="row">
              <Button kind="primary" onClick={infer}>
                Infer the schema
              </Button>
            </div>
          </div>
        )}
        <Message error={command.error} />
      </Editor>
    </EditorPanes>
  );
}
