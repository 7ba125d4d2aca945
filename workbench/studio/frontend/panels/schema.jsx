import { useState } from "preact/hooks";
import { Button, Empty, Message, NoEvaluator, Pane, Text, Verdict, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState, useStore } from "../store.js";
import { Consequences } from "./trace.jsx";

export function SchemaPanel() {
  const [sheet, store, command] = [usePanelState("schema"), useStore(), useCommand()];
  const [example, setExample] = useState(null);
  if (!sheet) return <NoEvaluator title="Result schema" />;
  if (!sheet.document) {
    return (
      <>
        <Pane title="Result schema">
          <Empty title={`The ${sheet.engine} engine takes no schema`}>
            <p>Only a language model's reply needs its shape checked.</p>
          </Empty>
        </Pane>
        <Consequences />
      </>
    );
  }

  async function infer() {
    const { ok, value } = await command.run("schema.infer", { example });
    if (!ok) return;
    store.session(sheet.document).type(value);
    setExample(null);
  }

  const tools = (
    <>
      {sheet.set && (
        <Button kind="quiet" onClick={() => command.run("schema.remove")}>
          Remove
        </Button>
      )}
      <Button onClick={() => setExample(example === null ? (sheet.example ?? "") : null)}>
        From an example
      </Button>
    </>
  );
  return (
    <>
      <Pane title="Result schema" tools={tools} flush>
        <Editor
          doc={sheet.document}
          label="Result schema"
          place="wanaku.yaml"
          placeholder="No schema: any reply reaches the action. Write one as YAML or JSON."
        >
          {example !== null && (
            <div class="notice">
              <Text label="An example reply" multiline value={example} onType={setExample} />
              <div class="row">
                <Button kind="primary" onClick={infer}>
                  Infer the schema
                </Button>
              </div>
            </div>
          )}
          <Message error={command.error} />
        </Editor>
      </Pane>
      <Consequences>
        <h4>
          Latest replies <span class="wb-muted">against the saved schema</span>
        </h4>
        {!sheet.replies.length && <p class="wb-muted">There are none yet. Run all asks the model.</p>}
        <ul class="replies" aria-label="Latest replies">
          {sheet.replies.map((each) => (
            <li>
              <Verdict verdict={sheet.set && (each.error ? "failed" : "passed")} />{" "}
              {each.case ?? "Request form"}
              <pre>{each.reply}</pre>
              {each.error && <p class="wb-bad">{each.error}</p>}
            </li>
          ))}
        </ul>
      </Consequences>
    </>
  );
}
