import { Button, Message, NoEvaluator, Pane, Progress, Select, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useJob, usePanelState } from "../store.js";
import { Consequences } from "./trace.jsx";

const LANGUAGES = [
  ["js", "JavaScript"],
  ["ts", "TypeScript"],
  ["rust", "Rust"],
  ["python", "Python"],
];

export function ActionPanel() {
  const [sheet, completions, build, command] = [
    usePanelState("action"),
    usePanelState("completions"),
    useJob("build"),
    useCommand(),
  ];
  if (!sheet) return <NoEvaluator title="Action" />;
  const { used, language, problems } = sheet;
  const tools = (
    <>
      <Select
        label="Language"
        value={language}
        options={LANGUAGES}
        onChange={(language) => command.run("action.set_language", { language })}
      />
      <Button off={build?.busy} onClick={() => command.run("action.build")}>
        Build
      </Button>
    </>
  );
  const status = used ? "Not in use yet" : sheet.built ? "Saved and built" : "Saved, not built";
  return (
    <>
      <Pane title="Action" tools={tools} flush>
        <Editor
          doc={sheet.document}
          label="Action source"
          api={completions[language]}
          place={sheet.file}
          {...{ problems, status }}
        >
          {used && (
            <p class="notice">
              The {used.bundled && "bundled "}
              <b>{used.name}</b> action decides now. Edit or build this {sheet.exists ? "one" : "template"},
              and it takes over.
            </p>
          )}
          <Message error={command.error} />
          <Progress name="build" doing="Building" errors={!problems.length} />
        </Editor>
      </Pane>
      <Consequences marked={problems.length > 0} />
    </>
  );
}
