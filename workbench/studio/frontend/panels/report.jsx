import { JobButton, Message, Progress } from "../controls.jsx";
import { usePanelState } from "../store.js";
import { useCasesCommand } from "./prove_controls.jsx";

export function Report() {
  const [state, command] = [usePanelState("report"), useCasesCommand()];
  return (
    <div class="report">
      <div class="row">
        <JobButton job="report" onClick={() => command.run("report.write")}>
          Write the report
        </JobButton>
      </div>
      <Progress name="report" doing="Writing the report" />
      <Message error={command.error}>
        {state?.file && `Wrote ${state.file}, which opens in any browser. ${state.holds} ${state.stale}`}
      </Message>
      <Message>
        A report is one page for a reviewer, with every case and a check of the files. It asks no engine.{" "}
        {state?.has_drill ? "A new one includes the drill." : "To include a drill, first press Run drill."}
      </Message>
    </div>
  );
}
