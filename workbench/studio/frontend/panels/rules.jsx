import { Message, Select, count, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";

export function Rules({ state }) {
  const command = useCommand();
  const { tool } = state;
  return (
    <>
      <div class="row strip">
        <span class="wb-muted clip grow">Their order does not matter. Any deny wins.</span>
        <Select
          label="Add a rule"
          value=""
          options={[["", tool ? `Add a rule for ${tool}` : "Add a rule"], ...Object.entries(state.starts)]}
          onChange={(kind) => kind && command.run("policy.add_rule", { kind, tool: tool ?? "TOOL" })}
        />
      </div>
      <Message error={command.error} />
      <Editor
        doc={state.document}
        label="Policy rules"
        place="wanaku.yaml"
        placeholder="- {id: judge-calls, effect: allow, selectors: {operation: tools/call}}"
      />
    </>
  );
}

const Rule = ({ rule, children }) => (
  <li class="row">
    <span class={`effect effect-${rule.effect}`}>{rule.effect}</span>
    <span class="clip grow">{rule.id}</span>
    {children}
  </li>
);

/** The saved rules that match the chosen case, and what the others match. */
export function Matches() {
  const state = usePanelState("matches");
  if (!state?.total || !state.judged) return null;
  const matching = state.rules.filter((each) => each.matches);
  const others = state.rules.filter((each) => !each.matches);
  return (
    <div class={state.current ? "matches" : "matches stale"}>
      <h4>{matching.length ? "Rules that match this case" : "No rule matches this case"}</h4>
      <ul aria-label="Rules that match this case">
        {matching.map((rule) => (
          <Rule rule={rule}>{rule.refuses && <span class="wb-bad">refuses it</span>}</Rule>
        ))}
      </ul>
      {others.length > 0 && (
        <details>
          <summary>{count(state.total - matching.length, "other rule")}</summary>
          <ul>
            {others.map((rule) => (
              <Rule rule={rule}>
                <span class="wb-muted clip" title={rule.cases.join(", ")}>
                  {rule.cases.length ? `matches ${rule.cases.join(", ")}` : "matches no case listed here"}
                </span>
              </Rule>
            ))}
          </ul>
          {state.total > state.rules.length && <p class="wb-muted">The first {state.rules.length} are shown.</p>}
        </details>
      )}
    </div>
  );
}
