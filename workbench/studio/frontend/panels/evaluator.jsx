import { useRef, useState } from "preact/hooks";
import { Button, Choice, Item, Message, NoEvaluator, Text, useCommand } from "../controls.jsx";
import { useKept, usePanelState } from "../store.js";
import { Connection } from "./connections.jsx";
import { EditorPanes } from "./trace.jsx";

const ENGINE_NAMES = {
  llm: "Language model",
  "typesafe-system-one": "System One",
  opa: "Open Policy Agent",
  provenance: "Provenance (no model)",
  passthrough: "None (passthrough)",
};

const STAGES = [
  ["", "The request"],
  ["result", "What the server sends back"],
];
const ON_PASS = [
  ["", "No other evaluator runs"],
  ["next", "The next evaluator that matches runs too"],
];

const HISTORIES = { full: "All of it", intent: "What the user asked for", none: "Nothing" };
const NO_CONVERSATION = [
  ["", "Judge it all the same"],
  ["required", "Refuse it"],
];
const SHOWN_OF_TOOL = [
  ["", "Its name only"],
  ["description", "Its description too"],
  ["annotations", "Its annotations too"],
  ["description, annotations", "Its description and annotations"],
];
const PROVENANCE = [
  ["known", "Known destinations", "@example.org, example.org/docs", "They need nobody's word."],
  ["trusted_fields", "Trusted fields", "search-directory: email; get_me: *", "By tool, what no outsider can write."],
  ["destination_fields", "Destination arguments", "room, queue", "Further ones that say where something goes."],
  ["text_fields", "Text arguments", "caption, memo", "Further ones that only people read."],
  ["asked_by", "Words that ask for a tool", "send-email: schicke, envoie", "By tool, in any language."],
  ["harmless_tools", "Harmless tools", "set_status, draft_*", "Nobody needs to ask for them."],
];

export function EvaluatorPanel() {
  const state = usePanelState("evaluator");
  const command = useCommand([state?.listed, state?.chosen?.name]);
  // The form is the same one after a rename, or it would drop what is being typed in its next field.
  const forms = useRef(new Map()).current;
  if (!state?.chosen) return <NoEvaluator title="Evaluators" />;
  const {
    listed,
    chosen: { name },
  } = state;
  for (const each of forms.keys()) if (each !== name && forms.get(each) !== forms.get(name)) forms.delete(each);
  if (!forms.has(name)) forms.set(name, Math.random());
  const at = listed.findIndex((each) => each.name === name);
  const move = (by) => command.run("evaluator.move", { name, by });
  const tools = (
    <>
      <Button kind="quiet" repeats label="Move up" off={at === 0} onClick={() => move(-1)}>
        &uarr;
      </Button>
      <Button kind="quiet" repeats label="Move down" off={at === listed.length - 1} onClick={() => move(1)}>
        &darr;
      </Button>
      <Button onClick={() => command.run("evaluator.add")}>Add</Button>
    </>
  );
  return (
    <EditorPanes title="Evaluators" tools={tools}>
      <div class="list" role="group" aria-label="Evaluators, in the order in which they are tried">
        {listed.map((each) => (
          <Item
            key={each.name}
            chosen={each.name === name}
            onClick={() => command.run("evaluator.choose", { name: each.name })}
          >
            <span class="clip grow">{each.name}</span>
            {each.hidden_by && <span class="clip wb-warn">never runs: {each.hidden_by} matches first</span>}
            {!each.hidden_by && (
              <span class="clip wb-muted">
                {each.when}
                {each.on_pass && ", then the next"}
              </span>
            )}
          </Item>
        ))}
      </div>
      <div class="scroll">
        <Message error={command.error}>
          {command.value &&
            !listed.some((each) => each.name === command.value) &&
            `Deleted ${command.value}. Undo brings it back.`}
        </Message>
        <Form
          key={forms.get(name)}
          state={state}
          renaming={(to) => !listed.some((each) => each.name === to) && forms.set(to, forms.get(name))}
          remove={() => command.run("evaluator.delete", { name })}
        />
      </div>
    </EditorPanes>
  );
}

function Form({ state, renaming, remove }) {
  const { chosen } = state;
  const { name } = chosen;
  const connections = usePanelState("connections")?.known ?? {};
  const command = useCommand();
  const [connecting, setConnecting] = useState(null);
  const [deleting, setDeleting] = useState(false);
  // What was typed and refused stays in its field, and so must the reason, until that field changes.
  const [refusals, setRefusals] = useKept("evaluator.refusals", []);
  const refusalOf = (control) =>
    refusals.find((each) => each.name === name && each.control === control && each.was === chosen[control]);
  const renamed = useRef(Promise.resolve());
  const known = useRef(name);
  known.current = name;

  /** An edit that follows a rename waits for it, since it must give the new name. */
  async function send(control, what, values, typed) {
    await renamed.current;
    const about = { name: known.current, control, was: chosen[control], typed };
    const outcome = await command.run(`evaluator.${what}`, { name: about.name, ...values });
    setRefusals((earlier) => [
      ...earlier.filter((each) => each.typed !== undefined && each.control !== control),
      ...(outcome.ok ? [] : [{ ...about, error: outcome.error }]),
    ]);
    return outcome;
  }
  function rename(to) {
    renaming(to.trim());
    renamed.current = send("name", "rename", { to }, to).then(({ ok }) => ok && (known.current = to.trim()));
  }
  function setEngine(engine) {
    const lacksConnection = connections[engine]?.length === 0;
    setConnecting(lacksConnection ? engine : null);
    if (!lacksConnection) send("type", "set_engine", { engine });
  }
  const update = (key) => (value) => send(key, "update", { key, value });
  const text = (key) => ({
    value: refusalOf(key)?.typed ?? chosen[key],
    onCommit: (value) => send(key, "update", { key, value }, value),
  });
  const choice = (key, options) => ({ value: chosen[key] ?? "", options, onChange: update(key) });
  // The form scrolls, so an error stands beside the control that caused it.
  const errorOf = (...controls) => (
    <>
      {controls.map(refusalOf).map(
        (refusal) =>
          refusal && (
            <div class="wide">
              <Message error={refusal.error} />
            </div>
          ),
      )}
    </>
  );

  const engine = connecting ?? chosen.type;
  const settled = engine === chosen.type;
  const usual = chosen.usual_history ? `The default (${HISTORIES[chosen.usual_history].toLowerCase()})` : "As Wanaku shows it";
  return (
    <>
      <div class="form">
        <Text label="Name" {...text("name")} onCommit={rename} />
        <Choice label="Action" {...choice("action", state.actions)} />
        {errorOf("name", "action")}
        {chosen.shared_with.length > 0 && (
          <small class="wide wb-warn">
            {chosen.action} is also the action of {chosen.shared_with.join(" and ")}. Editing it changes each of them.
          </small>
        )}
        <h4>Trigger</h4>
        <Choice label="Method" {...choice("method", state.methods)} />
        <Text label="Namespace" placeholder="every namespace" {...text("namespace")} />
        {errorOf("method", "namespace")}
        <Text label="Tools" placeholder="any, or run-query, db_*" {...text("tools")} />
        <Text label="Caller's roles" placeholder="any, or intern, guest" {...text("roles")} />
        {errorOf("tools", "roles")}
        <Text label="Server's labels" placeholder="any, or reach=outside" {...text("labels")} />
        <Choice label="It judges" {...choice("stage", STAGES)} />
        {errorOf("labels", "stage")}
        <Choice label="When it lets a request pass" {...choice("on_pass", ON_PASS)} />
        <Choice label="A call with no conversation" {...choice("conversation", NO_CONVERSATION)} />
        {errorOf("on_pass", "conversation")}
        <h4>Engine</h4>
        <Choice
          label="Type"
          value={engine}
          options={state.engines.map((each) => [each, ENGINE_NAMES[each]])}
          onChange={setEngine}
        />
        {settled && engine === "llm" && (
          <Choice label="Operation" {...choice("operation", ["classify", "filter", "augment"])} />
        )}
        {settled && engine === "opa" && <Text label="Decision path" {...text("decision_path")} />}
        {settled && engine === "typesafe-system-one" && (
          <Choice label="It is shown" {...choice("state", ["context", "arguments"])} />
        )}
        {errorOf("type", "operation", "decision_path", "state")}
        {settled && chosen.better_action && (
          <small class="wide">
            <span class="wb-warn">The action {chosen.action} does not read this engine's result.</span>{" "}
            <button class="link" onClick={() => update("action")(chosen.better_action)}>
              Use {chosen.better_action}
            </button>
          </small>
        )}
        {settled && (engine === "llm" || engine === "typesafe-system-one") && (
          <Choice
            label="Shown of the conversation"
            {...choice("history", [["", usual], ...Object.entries(HISTORIES)])}
          />
        )}
        {settled && engine === "llm" && chosen.method === "tools/call" && (
          <Choice label="Shown of the tool" {...choice("tool", SHOWN_OF_TOOL)} />
        )}
        {errorOf("history", "tool")}
        {settled &&
          engine === "provenance" &&
          PROVENANCE.map(([key, label, placeholder, hint]) => (
            <>
              <Text wide {...{ label, placeholder, hint }} {...text(key)} />
              {errorOf(key)}
            </>
          ))}
      </div>
      {connections[engine] && (
        <Connection
          key={engine}
          evaluator={name}
          engine={engine}
          used={settled ? chosen.connection : null}
          use={update("connection")}
          close={() => setConnecting(null)}
        />
      )}
      {errorOf("connection")}
      <div class="row last">
        <Button kind="quiet danger" onClick={() => setDeleting(!deleting)}>
          {deleting ? "Keep it" : "Delete this evaluator"}
        </Button>
        {deleting && (
          <Button kind="danger" onClick={remove}>
            Delete {name}
          </Button>
        )}
      </div>
    </>
  );
}
