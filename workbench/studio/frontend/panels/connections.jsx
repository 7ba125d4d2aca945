import { Button, Choice, JobButton, Message, Progress, Text, useCommand } from "../controls.jsx";
import { useKept, usePanelState } from "../store.js";

const EXAMPLES = {
  llm: { name: "ollama", url: "http://localhost:11434/v1", model: "llama3.2" },
  "typesafe-system-one": { name: "system-one", url: "optional", model: "optional" },
  opa: { name: "opa", url: "http://localhost:8181" },
};
const TRIALS = { works: ["wb-good", "It works."], fails: ["wb-bad", "It fails."], skipped: ["", "Not tested."] };

/** The connections of one engine. With none `used`, the evaluator is waiting for its first. */
export function Connection({ evaluator, engine, used, use, close }) {
  const { known, presets } = usePanelState("connections");
  const listed = known[engine];
  const command = useCommand(listed);
  const [editing, setEditing] = useKept(`connections.editing for ${evaluator} ${engine}`, null);
  const edited = listed.find((each) => each.name === editing?.name);
  const done = () => (setEditing(null), close());
  const ask = (what, name) => command.run(`connections.${what}`, { engine, name });
  const form = (connection) => (
    <ConnectionForm key={connection?.name} {...{ evaluator, engine, connection, presets }} close={done} />
  );
  if (used === null) return form();
  return (
    <>
      <div class="form">
        <Choice label="Connection" value={used} options={listed.map((each) => each.name)} onChange={use} />
        <div class="field end">
          <Button onClick={() => setEditing({})}>New connection</Button>
        </div>
      </div>
      {editing && !editing.name && form()}
      <ul class="connections" aria-label="Connections">
        {listed.map((each) => (
          <li key={each.name}>
            <div class="row">
              <span class="clip grow" title={each.about}>
                {each.name === used ? <b>{each.name}</b> : each.name} <span class="wb-muted">{each.about}</span>
              </span>
              <JobButton
                job="connection"
                kind="quiet"
                label={`Test ${each.name}`}
                title="Send it one short request"
                onClick={() => ask("test", each.name)}
              >
                Test
              </JobButton>
              <Button kind="quiet" label={`Edit ${each.name}`} onClick={() => setEditing({ name: each.name })}>
                Edit
              </Button>
              <Button kind="quiet danger" label={`Remove ${each.name}`} onClick={() => ask("remove", each.name)}>
                Remove
              </Button>
            </div>
            {each.trial && (
              <p role="status">
                <b class={TRIALS[each.trial.status][0]}>{TRIALS[each.trial.status][1]}</b>{" "}
                {each.trial.notes.join(" ")}
              </p>
            )}
            {each === edited && form(each)}
          </li>
        ))}
      </ul>
      <Progress name="connection" doing="Asking" />
      <Message error={command.error} />
    </>
  );
}

function ConnectionForm({ evaluator, engine, connection, presets, close }) {
  const before = connection?.fields ?? {};
  // Only what was typed is sent, so an edit that is made elsewhere meanwhile stays.
  const [form, setForm] = useKept(`connections.typed for ${engine} ${connection?.name ?? ""}`, {});
  const { preset = "", ...typed } = form;
  const command = useCommand(form);
  const end = () => (setForm({}), close());
  const provider = presets[preset];
  const examples = provider
    ? { name: preset, model: provider.model, url: provider.url ?? "https://NAME.openai.azure.com" }
    : EXAMPLES[engine];
  const set = (key) => (text) => setForm((earlier) => ({ ...earlier, [key]: text }));
  const field = (key) => ({
    value: typed[key] ?? before[key],
    onType: set(key),
  });
  const hidesUrl = connection && !before.url;

  async function submit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(Object.entries(typed).filter(([key, text]) => text !== (before[key] ?? "")));
    const { ok } = await (connection
      ? command.run("connections.update", { engine, name: connection.name, fields })
      : command.run("evaluator.connect", { name: evaluator, engine, fields: { ...fields, preset } }));
    if (ok) end();
  }
  return (
    <form class="form card" onSubmit={submit} aria-label={connection ? "Edit connection" : "New connection"}>
      {engine === "llm" && !connection && (
        <Choice
          label="Provider"
          wide
          value={preset}
          options={[
            ["", "Any OpenAI-compatible server"],
            ...Object.entries(presets).map(([each, { label }]) => [each, label]),
          ]}
          onChange={set("preset")}
        />
      )}
      <Text label="Connection name" required placeholder={examples.name} {...field("name")} />
      {examples.model && (
        <Text label="Model" required={engine === "llm"} placeholder={examples.model} {...field("model")} />
      )}
      <Text
        label="URL"
        wide
        required={engine !== "typesafe-system-one" && !provider?.url && !hidesUrl}
        placeholder={hidesUrl ? `${connection.origin}/\u2026` : examples.url}
        hint={hidesUrl && "The rest may hold a secret, and is not shown. Leave this empty to keep it."}
        {...field("url")}
      />
      <Text
        label="Variable that holds the key"
        wide
        placeholder={provider?.variable}
        hint={
          connection?.holds_key
            ? "The file holds the key itself. Name a variable to replace it."
            : "Its name, such as OPENAI_API_KEY. The key itself stays out of the files."
        }
        {...field("variable")}
      />
      {engine === "llm" && (
        <>
          <Text label="Input price" hint="Dollars for a million tokens" {...field("input")} />
          <Text label="Output price" hint="With both, a run shows its cost" {...field("output")} />
        </>
      )}
      <Text label="Time limit" hint="In milliseconds" {...field("timeout_ms")} />
      <Text label="Requests at once" hint="In suites and drills" {...field("concurrency")} />
      {connection?.users.length > 1 && (
        <small class="wide wb-warn">This changes it for {connection.users.join(" and ")}.</small>
      )}
      {command.error && (
        <div class="wide">
          <Message error={command.error} />
        </div>
      )}
      <div class="row wide">
        <Button kind="primary" type="submit">
          {connection ? "Save connection" : "Add connection"}
        </Button>
        <Button kind="quiet" onClick={end}>
          Cancel
        </Button>
      </div>
    </form>
  );
}
