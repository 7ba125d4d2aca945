import { useState } from "preact/hooks";
import { Choice, Message, Segments, Text, useCommand } from "../controls.jsx";
import { useKept, usePanelState } from "../store.js";
import { Rego } from "./rego.jsx";
import { Matches, Rules } from "./rules.jsx";
import { Chosen, EditorPanes } from "./trace.jsx";

export function PolicyPanel() {
  const [state, rego] = [usePanelState("policy"), usePanelState("rego")];
  const [wanted, setPart] = useKept("policy.part", "rules");
  if (!state) return null;
  const parts = { rules: "Rules", posture: "Posture", ...(rego && { rego: "Rego" }) };
  const part = wanted in parts ? wanted : "rules";
  const below = {
    rules: (
      <>
        <Matches />
        <Chosen />
      </>
    ),
    rego: <Chosen marked={rego?.problems.length > 0} />,
  };
  const tools = <Segments label="Part of the policy" value={part} options={parts} onChange={setPart} />;
  return (
    <EditorPanes title="Policy" tools={tools} below={below[part]}>
      {part === "rules" && <Rules state={state} />}
      {part === "posture" && <Posture state={state} />}
      {part === "rego" && <Rego state={rego} />}
    </EditorPanes>
  );
}

function Posture({ state }) {
  const [wanted, setNamespace] = useKept("policy.namespace", "");
  const [disabling, setDisabling] = useState(false);
  const namespace = wanted in state.postures ? wanted : "";
  const [own, defaults] = [state.postures[namespace], state.postures[""]];
  const command = useCommand([namespace, own]);
  const set = (keys) => command.run("policy.set_posture", { namespace, keys });
  const choice = (key, values) => ({
    value: own[key] ?? "",
    options: namespace ? [["", `inherit (${defaults[key]})`], ...values] : values,
    onChange: (value) => set({ [key]: value }),
  });
  const mode = disabling ? "disabled" : (own.mode ?? defaults.mode);
  const unjudged =
    namespace && defaults.evaluator_no_match
      ? `inherit (${defaults.evaluator_no_match})`
      : `as if nothing matches (${own.no_match ?? defaults.no_match})`;

  function setMode(value) {
    setDisabling(value === "disabled"); // It is saved with its reason.
    if (value !== "disabled") set({ mode: value, disabled_reason: "" });
  }

  const places = Object.keys(state.postures).map((name) => [
    name,
    name ? `In ${name}` : "In every namespace",
  ]);
  return (
    <div class="scroll">
      <div class="form three">
        <Choice
          label="Where this posture holds"
          wide
          value={namespace}
          options={places}
          onChange={(name) => (setNamespace(name), setDisabling(false))}
        />
        <Choice
          label="Mode"
          {...choice("mode", ["enforce", "audit", "disabled"])}
          {...(disabling && { value: mode })}
          onChange={setMode}
        />
        <Choice label="If nothing matches" {...choice("no_match", ["deny", "allow"])} />
        <Choice label="If judging fails" {...choice("on_failure", ["deny", "allow"])} />
        <Choice
          label="If a rule permits it and no evaluator matches"
          wide
          {...choice("evaluator_no_match", ["deny", "allow"])}
          options={[["", unjudged], "deny", "allow"]}
        />
        {mode === "audit" && (
          <Choice
            label="Audit level"
            wide
            hint="Audit refuses nothing. Basic asks no external engine."
            {...choice("audit_level", ["basic", "full"])}
          />
        )}
        {mode === "disabled" && (
          <Text
            key={namespace}
            label="Why it is disabled"
            wide
            value={own.disabled_reason}
            hint={disabling && "It is disabled once you give a reason."}
            onCommit={async (reason) =>
              (await set({ mode, disabled_reason: reason })).ok && setDisabling(false)
            }
          />
        )}
      </div>
      <Message error={command.error} />
    </div>
  );
}
