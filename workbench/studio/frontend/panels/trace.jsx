import {
  Badge,
  Button,
  Empty,
  Item,
  Message,
  Pane,
  Progress,
  Result,
  Verdict,
  useCommand,
} from "../controls.jsx";
import { useJob, usePanelState } from "../store.js";
import { Chain } from "./chain.jsx";
import { PaidProgress } from "./prove_controls.jsx";

export const TracePanel = () => <Consequences />;

/** An editor's pane, with its consequences beside it. `below` replaces the chosen case's trace. */
export function EditorPanes({ part, marked, below, ...pane }) {
  return (
    <>
      <Pane flush {...pane} />
      <Consequences {...{ part, marked }}>{below}</Consequences>
    </>
  );
}

/** The right-hand side of every editor. Below the cases comes the chosen one's trace, or `children`. */
function Consequences({ part = "trace", marked, children }) {
  const [state, running, command] = [usePanelState("trace"), useJob("run"), useCommand()];
  const { cases = [], total = 0, chosen } = state ?? {};
  const run = (how) => command.run("trace.run", how);
  const off = running?.busy || !cases.length;
  const tools = (
    <>
      <Button
        kind="quiet"
        off={off}
        onClick={() => run({ afresh: true })}
        title="Ask the engine about the chosen case, even if a reply is recorded"
      >
        Ask afresh
      </Button>
      <Button off={off} onClick={() => run({ everything: true })} title="Run the cases listed here">
        Run all
      </Button>
      <Button
        kind="primary runs"
        off={off}
        onClick={() => run({})}
        title="Build, and ask the engine if no reply is recorded (Ctrl+Enter)"
      >
        Run
      </Button>
    </>
  );
  const listed = cases.filter((each) => each.name !== null).length;
  return (
    <Pane
      title={listed < total ? `${listed} of ${total.toLocaleString("en")} cases` : "Cases"}
      tools={tools}
      flush
    >
      <div class="list" role="group" aria-label="Visible cases">
        {cases.map((each) => (
          <Item
            key={each.name}
            chosen={each.name === chosen}
            onClick={() => command.run("trace.choose", { name: each.name })}
          >
            <span class={each.current ? "" : "stale"}>
              <Verdict verdict={each.verdict} />
            </span>
            <span class="clip grow">{each.title ?? <i>{each.tool}, from the Request form</i>}</span>
            {each.waits_for && !marked && <span class="clip wb-warn">waits for {each.waits_for}</span>}
            {each.expect && each.verdict !== "passed" && <span class="wb-muted">expects {each.expect}</span>}
            <span class={each.current ? "" : "stale"}>
              {each.outcome && <Badge outcome={each.outcome} />}
            </span>
          </Item>
        ))}
      </div>
      {cases.length > 0 && <Chain stale={!state.current} />}
      <div class="scroll">
        <Message error={command.error} />
        <PaidProgress name="run" doing="Running" />
        {state?.elsewhere && <Message>{state.elsewhere}</Message>}
        {children ?? <Chosen part={part} marked={marked} />}
      </div>
    </Pane>
  );
}

/** `marked` says that the editor beside it shows why the source does not compile. */
export function Chosen({ part = "trace", marked }) {
  const [state, preview, run] = [usePanelState("trace"), useJob("preview"), useJob("run")];
  if (!state) return null;
  return (
    <>
      {preview?.busy && preview.line && <Progress name="preview" doing="Previewing" />}
      {preview?.error !== run?.error && <Message error={preview?.error} />}
      {!(marked && state[part]) && <Waiting text={state.waiting} />}
      {part === "trace" &&
        state.cases.some((each) => each.name === state.chosen && each.outcome === "undetermined") && (
          <Message>Typing never asks an engine. Run does, and records its reply.</Message>
        )}
      {state[part] ? (
        <Result html={state[part]} stale={!state.current} />
      ) : (
        !state.cases.length && (
          <Empty title="Nothing to judge yet">
            <p>Make a call under Request, and its trace appears here.</p>
          </Empty>
        )
      )}
    </>
  );
}

/** A sentence, and perhaps the compiler's lines after it. */
function Waiting({ text }) {
  const [sentence, ...lines] = text.split("\n");
  return (
    <>
      <Message>{sentence}</Message>
      <Message error={lines.join("\n")} />
    </>
  );
}
