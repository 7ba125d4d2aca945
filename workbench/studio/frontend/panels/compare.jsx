import { useState } from "preact/hooks";
import {
  Button,
  Empty,
  JobButton,
  JobResult,
  Message,
  NoEvaluator,
  Pane,
  Progress,
  Segments,
  useCommand,
} from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { usePanelState } from "../store.js";

export function ComparePanel() {
  const [state, evaluator, command] = [usePanelState("compare"), usePanelState("evaluator"), useCommand()];
  const [wanted, setVary] = useState("prompts");
  const [ticked, setTicked] = useState([]);
  if (!state || !evaluator?.chosen) return <NoEvaluator title="Variants" />;
  const { chosen } = evaluator;
  const connections = evaluator.connections[chosen.type]?.map((each) => each.name);
  const kinds = [
    state.document && ["prompts", "Prompt"],
    connections && ["connections", "Connection"],
    ["actions", "Action"],
  ].filter(Boolean);
  const vary = kinds.some(([kind]) => kind === wanted) ? wanted : "actions";
  const [used, others] =
    vary === "actions" ? [chosen.action, evaluator.actions] : [chosen.connection, connections];
  const tick = (name, on) => setTicked(on ? [...ticked, name] : ticked.filter((each) => each !== name));
  const run = () =>
    command.run("compare.run", { vary, names: others.filter((name) => ticked.includes(name)) });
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
          <Editor doc={state.document} label="Variant prompt" place="Not in wanaku.yaml" status="Kept" />
        ) : (
          <div class="list tall" role="group" aria-label="Variants">
            {others.map((name) => (
              <label class="item">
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
            {vary === "prompts" && state.differs && (
              <Button
                title="The prompt in use becomes the variant"
                onClick={() => command.run("compare.swap")}
              >
                Use the variant
              </Button>
            )}
            <JobButton job="compare" kind="primary runs" onClick={run}>
              Compare
            </JobButton>
          </>
        }
      >
        <Message error={command.error} />
        <Progress name="compare" doing="Comparing" />
        <JobResult job="compare" result={state.result}>
          <Empty title="Is the other one better?">
            <p>
              Compare runs every case on each variant, and shows where they disagree. The engine is asked for
              replies that are not recorded yet.
            </p>
          </Empty>
        </JobResult>
      </Pane>
    </>
  );
}
