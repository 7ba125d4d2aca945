import { useEffect, useState } from "preact/hooks";
import { Button, Empty, Message, Pane, Result, Select, useCommand } from "../controls.jsx";
import { usePanelState } from "../store.js";

export function Versions() {
  const [state, outdated] = [usePanelState("versions"), usePanelState("versions_are_outdated")];
  const [reading, command] = [useCommand(), useCommand()];
  const [restored, setRestored] = useState(null);
  useEffect(() => void (outdated && reading.run("versions.read")), [outdated, state]);
  const versions = state?.versions ?? [];
  const options = versions.map(([number, , used]) => [`${number}`, `version ${number}${used ? ", in use" : ""}`]);
  const [before, after] = state?.pair ?? [];
  const compare = (before, after) => command.run("versions.compare", { before, after });
  async function restore(number, sha256) {
    if (state.pair) await compare(before, after); // So that the buttons keep their meaning.
    const outcome = await command.run("versions.restore", { name: state.evaluator, number, sha256 });
    if (outcome.ok) setRestored(sha256);
  }
  const back = !outdated && versions.find(([, sha256, used]) => used && sha256 === restored);
  const offered = versions.filter(([number]) => !state.pair || state.pair.includes(number));
  return (
    <Pane title="Prompt history">
      <Message error={reading.error} />
      {state && !versions.length && (
        <Empty title="No version was scored yet">
          <p>Run suite and Compare keep each prompt that they score, with its scores and its cost.</p>
        </Empty>
      )}
      {versions.length > 0 && (
        <div class="versions">
          {state.case_sets.length > 1 && (
            <div class="row">
              <Select
                label="Cases to chart"
                value={state.case_set}
                options={state.case_sets.map(([id, title]) => [id, `On ${title}`])}
                onChange={(id) => command.run("versions.chart", { case_set: id })}
              />
            </div>
          )}
          <Result html={state.html} stale={outdated} />
          {state.pair && (
            <>
              <h4>Compare two versions</h4>
              <div class="row">
                <Select label="From" value={`${before}`} options={options} onChange={(to) => compare(+to, after)} />
                to
                <Select label="To" value={`${after}`} options={options} onChange={(to) => compare(before, +to)} />
              </div>
              <Result html={state.diff} stale={outdated} />
            </>
          )}
          <div class="row">
            {offered.map(([number, sha256, used]) => (
              <Button key={number} off={used || outdated} onClick={() => restore(number, sha256)}>
                Restore version {number}
              </Button>
            ))}
          </div>
          <Message error={command.error}>
            {back && `Version ${back[0]} is the prompt again. The one that it replaced is kept as a version.`}
          </Message>
        </div>
      )}
    </Pane>
  );
}
