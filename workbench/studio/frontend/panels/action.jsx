import { JobButton, Message, NoEvaluator, Progress, Select, useCommand } from "../controls.jsx";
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
  const [state, completions, command] = [usePanelState("action"), usePanelState("completions"), useCommand()];
  if (!state) return <NoEvaluator title="Action" />;
  const { used, language, problems } = state;
  const tools = (
    <>
      <Select
        label="Language"
        value={language}
        options={LANGUAGES}
        onChange={(language) => command.run("action.set_language", { language })}
      />
      <JobButton job="build" onClick={() => command.run("action.build")}>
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
        api={completions[language]}
        place={state.file}
        {...{ problems, status }}
      >
        {used && (
          <p class="notice">
            The {used.bundled && "bundled "}
            <b>{used.name}</b> action decides now. Edit or build this {state.exists ? "one" : "template"}, and
            it takes over.
          </p>
        )}
        <Message error={command.error} />
        <Progress name="build" doing="Building" errors={!problems.length} />
      </Editor>
    </EditorPanes>
  );
}
