import { useState } from "preact/hooks";
import {
  Button,
  Empty,
  JobButton,
  JobResult,
  Message,
  NoEvaluator,
  Pane,
  Segments,
} from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useKept, usePanelState } from "../store.js";
import { PaidProgress, useCasesCommand } from "./prove_controls.jsx";

export function ComparePanel() {
  const [state, result, command] = [usePanelState("compare"), usePanelState("comparison"), useCasesCommand()];
  const [wanted, setVary] = useKept("compare.vary", "prompts");
  const [ticked, setTicked] = useKept("compare.ticked", []);
  const [usedFor, setUsedFor] = useState(null);
  if (!state) return <NoEvaluator title="Variants" />;
  const kinds = [
    state.document && ["prompts", "Prompt"],
    state.connections.used && ["connections", "Connection"],
    ["actions", "Action"],
  ].filter(Boolean);
  const vary = kinds.some(([kind]) => kind === wanted) ? wanted : "actions";
  const { used, known = [] } = state[vary] ?? {};
  const tick = (name, on) => setTicked(on ? [...ticked, name] : ticked.filter((each) => each !== name));
  const run = () => command.run("compare.run", { vary, names: known.filter((name) => ticked.includes(name)) });
  const use = async () =>
    (await command.run("compare.use", { name: state.evaluator })).ok && setUsedFor(state.evaluator);
  return (
    <>
      <Pane
        title="Vary"
        slim
        tools={
          <Segments
            label="What to vary"
            value={vary}
            options={Object.fromEntries(kinds)}
            onChange={setVary}
          />
        }
        flush
      >
        {vary === "prompts" ? (
          <Editor
            doc={state.document}
            label="Variant prompt"
            place={state.differs ? "Not in wanaku.yaml" : "The same as the prompt in use"}
            status="Kept"
          />
        ) : (
          <div class="list tall" role="group" aria-label="Variants">
            {[...new Set([used, ...known])].map((name) => (
              <label class="item" key={name}>
                <input
                  type="checkbox"
                  disabled={name === used}
                  checked={name === used || ticked.includes(name)}
                  onChange={(event) => tick(name, event.currentTarget.checked)}
                />
                <span class="clip grow">{name}</span>
                {name === used && <span class="wb-muted">in use</span>}
              </label>
            ))}
          </div>
        )}
      </Pane>
      <Pane
        title="Side by side"
        tools={
          <>
            {vary === "prompts" && (
              <Button off={!state.differs} title="Replace the prompt in wanaku.yaml" onClick={use}>
                Use the variant
              </Button>
            )}
            <JobButton job="compare" kind="primary runs" onClick={run}>
              Compare
            </JobButton>
          </>
        }
      >
        <div class="variants">
          <Message error={command.error} />
          {usedFor === state.evaluator && !state.differs && (
            <p class="notice card" role="status">
              The variant is now the prompt of {usedFor}. History has the earlier one.
            </p>
          )}
          <PaidProgress name="compare" doing="Comparing" />
          <JobResult job="compare" result={result}>
            <Empty title="Is the other one better?">
              <p>
                Compare runs every case on each variant, and shows where they disagree. The engine is asked
                for replies that are not recorded yet.
              </p>
            </Empty>
          </JobResult>
          {result && <Differing changes={result.changes} stale={result.stale} />}
        </div>
      </Pane>
    </>
  );
}

const FEW = 10;

/** The result shows only so many cases whole. */
function Differing({ changes, stale }) {
  if (changes.flatMap(([, names]) => names).length <= FEW) return null;
  return (
    <div class={stale ? "differing stale" : "differing"}>
      <h4>Every case that differs, by name</h4>
      {changes.map(([kind, names]) => (
        <details key={kind}>
          <summary>
            {names.length.toLocaleString("en")} {kind}
          </summary>
          <p>{names.join(", ")}</p>
        </details>
      ))}
    </div>
  );
}
