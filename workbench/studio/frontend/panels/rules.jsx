import { useRef } from "preact/hooks";
import { Button, Message, Select, count, useCommand } from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useKept, usePanelState } from "../store.js";

export function Rules({ state }) {
  const [command, strip] = [useCommand(state.document.text), useRef(null)];
  const [kind, setKind] = useKept("policy.kind", "deny");
  const tool = state.tool ?? "TOOL";

  async function add() {
    const { ok } = await command.run("policy.add_rule", { kind, tool });
    const text = strip.current?.parentElement.querySelector(".cm-scroller");
    if (ok) setTimeout(() => text?.scrollTo(0, text.scrollHeight), 100); // Once the editor has drawn it.
  }
  return (
    <>
      <div class="row strip" ref={strip}>
        <span class="clip grow" title="The tool of the chosen case">
          <span class="wb-muted">For</span> {state.tool ?? "a tool that you then name"}
        </span>
        <Select label="Kind of rule" value={kind} options={Object.entries(state.starts)} onChange={setKind} />
        <Button title="The order of rules does not matter, and any deny wins" onClick={add}>
          Add rule
        </Button>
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
