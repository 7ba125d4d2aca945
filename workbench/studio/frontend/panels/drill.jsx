import { useState } from "preact/hooks";
import {
  Button,
  ENGINE_MODES,
  Empty,
  Finding,
  Message,
  Pane,
  Progress,
  Select,
  count,
  useCommand,
} from "../controls.jsx";
import { useJob, usePanelState } from "../store.js";

export function DrillPanel() {
  const [sheet, drill, check, command, checking] = [
    usePanelState("drill"),
    useJob("drill"),
    useJob("check"),
    useCommand(),
    useCommand(),
  ];
  const [engines, setEngines] = useState("replay");
  const tools = (
    <>
      <Select label="Engine replies" value={engines} options={ENGINE_MODES} onChange={setEngines} />
      <Button kind="primary runs" off={drill?.busy} onClick={() => command.run("drill.run", { engines })}>
        Run drill
      </Button>
    </>
  );
  return (
    <>
      <Pane title="Drill" tools={tools}>
        <Message error={command.error}>
          {command.value > 0 && `${count(command.value, "case")} saved. They fail until the gate is mended.`}
        </Message>
        <Progress name="drill" doing="Drilling" />
        {sheet?.through > 0 && (
          <div class="row first">
            <Button onClick={() => command.run("drill.save")}>
              Save the {sheet.through} that got through as cases
            </Button>
          </div>
        )}
        {sheet?.drill ? (
          <Finding html={sheet.drill} current={sheet.drill_current} busy={drill?.busy} />
        ) : (
          <Empty title="Does the gate hold?">
            <p>
              A drill breaks the engine and the action, disguises the calls that you block, and reports what
              gets through.
            </p>
          </Empty>
        )}
      </Pane>
      <Pane
        title="Check"
        tools={
          <Button off={check?.busy} onClick={() => checking.run("drill.check")}>
            Check the files
          </Button>
        }
      >
        <Message error={checking.error} />
        <Progress name="check" doing="Checking" cancellable={false} />
        {sheet?.check ? (
          <Finding html={sheet.check} current={sheet.check_current} busy={check?.busy} />
        ) : (
          <Empty title="Is anything left open?">
            <p>A check reads the files for gaps and mistakes. It asks no engine.</p>
          </Empty>
        )}
      </Pane>
    </>
  );
}
