import { Button, Empty, Message, Select, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useJob } from "../store.js";

export function Rego({ state }) {
  const [command, checking] = [useCommand(), useJob("rego")?.busy];
  const { answers, elsewhere } = state;
  if (!state.document) {
    return (
      <Empty title="This project has no Rego yet">
        <p>
          Rego under policy/ answers in place of an OPA connection that is on this machine, with http and no
          token.
        </p>
        <Button kind="primary" onClick={() => command.run("rego.start", { name: elsewhere[0] })}>
          Start a policy
        </Button>
        <Message error={command.error} />
      </Empty>
    );
  }
  const isTest = state.file.endsWith("_test.rego");
  return (
    <>
      <div class="row strip">
        <span class="wb-muted clip grow">
          {isTest
            ? "Tests are for opa test. The Studio does not run them."
            : answers.length
              ? `It answers ${answers.join(" and ")}.`
              : "No evaluator asks this Rego."}
        </span>
        <Select
          label="Policy file"
          value={state.file}
          options={state.files}
          onChange={(file) => command.run("rego.choose", { file })}
        />
      </div>
      {elsewhere.length > 0 && (
        <p class="notice caution">
          Edits here change nothing for {elsewhere.join(" and ")}. Rego answers an evaluator whose Decision path
          lies in one of its packages, and whose connection is on this machine, with http and no token.
        </p>
      )}
      <Message error={command.error} />
      <Editor
        doc={state.document}
        label="Rego policy"
        place={state.file}
        problems={state.problems}
        status={checking ? "Saved, compiling" : state.problems.length ? "Saved, with mistakes" : undefined}
      />
    </>
  );
}
