import { useState } from "preact/hooks";
import { Button, Input, JobButton, Message, NoEvaluator, Progress, Select, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";
import { EditorPanes } from "./trace.jsx";

const LANGUAGES = [
  ["js", "JavaScript"],
  ["ts", "TypeScript"],
  ["rust", "Rust"],
  ["python", "Python"],
];

export function ActionPanel() {
  const [state, completions] = [usePanelState("action"), usePanelState("completions")];
  const command = useCommand([state?.document.key, state?.files]);
  if (!state) return <NoEvaluator title="Action" />;
  const { used, language, problems, evaluator, shared_with: others } = state;
  const tools = (
    <>
      <Select
        label="Language"
        value={language}
        options={LANGUAGES}
        onChange={(language) => command.run("action.set_language", { evaluator, language })}
      />
      <JobButton job="build" onClick={() => command.run("action.build", { evaluator })}>
        Build
      </JobButton>
    </>
  );
  const status = used ? "Not in use yet" : state.built ? "Saved and built" : "Saved, not built";
  return (
    <EditorPanes title="Action" tools={tools} marked={problems.length > 0}>
      <Editor
        doc={state.document}
        label="Action source"
        api={completions[state.document.language]}
        place={state.exists ? <FileChoice key={state.name} state={state} run={command.run} /> : `actions/${state.name}/${state.file}`}
        {...{ problems, status }}
      >
        {used && (
          <p class="notice">
            The {used.bundled && "bundled "}
            <b>{used.name}</b> action decides now. Edit or build this {state.exists ? "one" : "template"}, and
            it takes over.
          </p>
        )}
        {others.length > 0 && (
          <div class="notice caution row" role="status">
            <span class="grow">
              This action is shared with <b>{others.join(", ")}</b>. An edit here changes what{" "}
              {others.length > 1 ? "they decide" : "it decides"} too.
            </span>
            <Button onClick={() => command.run("action.copy", { evaluator })}>Edit a copy instead</Button>
          </div>
        )}
        <Message error={command.error} />
        <Progress name="build" doing="Building" errors={!problems.length} />
      </Editor>
    </EditorPanes>
  );
}

function FileChoice({ state, run }) {
  const [adding, setAdding] = useState(false);
  const { name: action, file, files } = state;
  async function add(event) {
    event.preventDefault();
    const name = new FormData(event.currentTarget).get("name");
    if ((await run("action.add_file", { action, name })).ok) setAdding(false);
  }
  if (adding) {
    return (
      <form class="row" onSubmit={add}>
        <Input label="Name of the new file" name="name" placeholder="words.js" takesFocus />
        <button class="link">Add</button>
        <button class="link" type="button" onClick={() => setAdding(false)}>
          Cancel
        </button>
      </form>
    );
  }
  return (
    <span class="row">
      <Select
        label="File"
        value={file}
        options={files.map((each) => [each, `actions/${action}/${each}`])}
        onChange={(name) => run("action.open_file", { action, name })}
      />
      <button class="link" onClick={() => setAdding(true)}>
        New file
      </button>
      {file !== files[0] && (
        <button class="link" onClick={() => run("action.remove_file", { action, name: file })}>
          Remove
        </button>
      )}
    </span>
  );
}
