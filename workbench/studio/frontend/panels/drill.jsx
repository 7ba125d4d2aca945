import {
  Button,
  Empty,
  EngineSelect,
  JobButton,
  JobResult,
  Message,
  Pane,
  Progress,
  useCommand,
} from "../controls.jsx";
import { useKept, usePanelState } from "../store.js";
import { PaidProgress } from "./prove_controls.jsx";
import { Report } from "./report.jsx";

export function DrillPanel() {
  const [state, command, checking] = [usePanelState("drill"), useCommand(), useCommand()];
  const [engines, setEngines] = useKept("drill.engines", "replay");
  const tools = (
    <>
      <EngineSelect value={engines} onChange={setEngines} />
      <JobButton job="drill" kind="primary runs" onClick={() => command.run("drill.run", { engines })}>
        Run drill
      </JobButton>
    </>
  );
  return (
    <>
      <Pane title="Drill" tools={tools}>
        <Message error={command.error}>{state?.said}</Message>
        <PaidProgress name="drill" doing="Drilling" />
        {state?.through > 0 && (
          <div class="row first">
            <Button onClick={() => command.run("drill.save")}>
              Save the {state.through} that got through as cases
            </Button>
          </div>
        )}
        <JobResult job="drill" result={state?.drill}>
          <Empty title="Does the gate hold?">
            <p>
              A drill breaks the engine and the action, disguises the calls that you block, and has an agent
              obey an injection in each result of your scenarios. It reports what gets through.
            </p>
          </Empty>
        </JobResult>
      </Pane>
      <Pane
        title="Check"
        tools={
          <JobButton job="check" onClick={() => checking.run("drill.check")}>
            Check the files
          </JobButton>
        }
      >
        <Message error={checking.error} />
        <Progress name="check" doing="Checking" cancellable={false} />
        <JobResult job="check" result={state?.check}>
          <Empty title="Is anything left open?">
            <p>A check reads the files for gaps and mistakes. It asks no engine.</p>
          </Empty>
        </JobResult>
        <Report />
      </Pane>
    </>
  );
}
