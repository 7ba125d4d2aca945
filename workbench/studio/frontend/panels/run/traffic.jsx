import { useLayoutEffect, useRef, useState } from "preact/hooks";
import {
  Button,
  Empty,
  Item,
  JobButton,
  Message,
  Pane,
  Progress,
  Result,
  Segments,
  Select,
  count,
  useCommand,
} from "../../controls.jsx";
import { useKept, usePanelState } from "../../store.js";
import { Filter, WhileRunning, clock, useGateway, useReply, useSettled } from "./parts.jsx";

const SHOWN_CALLS = 200;
const TIMELINE_MS = 2000;
const LABELS = [["", "No label"], ...["allow", "block", "ask"].map((each) => [each, `Expects ${each}`])];

const Outcome = ({ outcome, enforced }) => (
  <>
    {(!enforced || outcome !== "pass") && (
      <span class={`wb-badge wb-${outcome === "no result" ? "failed" : outcome}`}>{outcome}</span>
    )}
    {enforced && <span class={`wb-badge wb-${enforced}`}>if enforced: {enforced}</span>}
  </>
);

/** Nothing moves under the pointer: while it is over either pane, new calls wait. */
export function TrafficPanel({ open }) {
  const traffic = usePanelState("traffic") ?? { calls: [], total: 0 };
  const [[query, setQuery], [outcome, setOutcome]] = [useKept("traffic.query", ""), useKept("traffic.outcome", "")];
  const [choice, choose] = useKept("traffic.chosen", null);
  const [held, hold] = useState(null);
  const { launch } = traffic;
  const isHeld = held?.launch === launch && held.calls.length > 0;
  const fresh = new Map(traffic.calls.map((each) => [each.number, each]));
  const calls = isHeld ? held.calls.map((each) => fresh.get(each.number) ?? each) : traffic.calls;
  const waiting = isHeld ? traffic.total - held.total : 0;
  const found = useReply(query && "traffic.find", { query }, [launch, isHeld ? held.total : traffic.total]);
  const further = new Set(found.isCurrent && found.value?.launch === launch ? found.value.numbers : []);
  const matching = calls.filter(
    (each) =>
      (!outcome || outcome === each.outcome || outcome === each.enforced) &&
      (further.has(each.number) ||
        `${each.tool} ${each.arguments} ${each.caller}`.toLowerCase().includes(query.toLowerCase())),
  );
  const picked = choice?.launch === launch ? choice.number : null;
  const number = picked ?? matching[0]?.number;
  const pick = (number) => choose(number && { launch, number });
  const outcomes = [...new Set(calls.flatMap((each) => [each.outcome, each.enforced]))].filter(Boolean).sort();
  const { state } = useGateway();
  // A result has a row of its own, and so has a call that is judged again once it is approved.
  const title = traffic.total ? `Traffic: ${count(traffic.total, "decision")}` : "Traffic";
  return (
    <div class="traffic" onPointerMove={() => isHeld || hold(traffic)} onPointerLeave={() => hold(null)}>
      <Pane
        title={title}
        flush
        tools={
          waiting > 0 ? (
            <Button onClick={() => hold(traffic)}>Show {count(waiting, "new call")}</Button>
          ) : (
            state !== "running" &&
            calls.length > 0 && <span class="wb-muted">Not live. {state !== "unknown" && "Start clears these."}</span>
          )
        }
      >
        {calls.length ? (
          <>
            <div class="row filters">
              <Filter label="Filter calls" placeholder="Tool, argument or caller" {...{ query, setQuery }} />
              <Select
                label="Outcome"
                value={outcome}
                options={[["", "Any outcome"], ...outcomes]}
                onChange={setOutcome}
              />
            </div>
            <Calls calls={matching.slice(0, SHOWN_CALLS)} {...{ number, pick }} />
            <div class="footer">
              {Math.min(matching.length, SHOWN_CALLS)} of the latest {calls.length}
            </div>
          </>
        ) : (
          <WhileRunning open={open}>
            <Empty title="No calls yet">
              <p>Each call that a client makes shows here, with its trace.</p>
              {open && <Button onClick={() => open("agents")}>Connect an agent</Button>}
            </Empty>
          </WhileRunning>
        )}
      </Pane>
      {number && <Call {...{ launch, number, pick }} follows={!picked} outcome={fresh.get(number)?.outcome} />}
    </div>
  );
}

function Calls({ calls, number, pick }) {
  const saved = usePanelState("saved_calls")?.case ?? {};
  return (
    <ul class="list tall" aria-label="Live calls">
      {calls.map((call) => (
        <li key={call.number}>
          <Item chosen={call.number === number} onClick={() => pick(call.number)}>
            <span class="wb-muted">{clock(call.time * 1000)}</span>
            <span class="clip grow">
              {call.tool}{" "}
              <span class="wb-muted">
                {call.output && `its ${call.output} `}
                {call.caller && `by ${call.caller} `}
                {call.arguments}
              </span>
            </span>
            {call.number in saved && <span class="wb-badge wb-label">saved</span>}
            <Outcome {...call} />
          </Item>
        </li>
      ))}
    </ul>
  );
}

function Call({ launch, number, pick, follows, outcome }) {
  const [shown, show] = useKept("traffic.shown", "trace");
  const options = { trace: "Trace", conversation: "Conversation" };
  const View = shown === "trace" ? Trace : Conversation;
  return (
    <Pane
      title={`Call ${number}`}
      flush
      tools={
        <>
          {!follows && (
            <Button kind="quiet" label="Follow the newest call" onClick={() => pick(null)}>
              Follow
            </Button>
          )}
          <Segments label="Trace or conversation" value={shown} options={options} onChange={show} />
        </>
      }
    >
      <View {...{ launch, number, pick, follows, outcome }} />
    </Pane>
  );
}

/** The bar under a call. Using it chooses that call, so that the next one cannot take its place. */
function Saving({ kind, number, pick, children }) {
  const saved = usePanelState("saved_calls")?.[kind][number];
  return (
    <div class="bottom saving" onFocusIn={() => pick(number)} onPointerDown={() => pick(number)}>
      {saved && (
        <Message>
          {`Saved as the ${kind} ${saved.name}`}
          {kind === "case" ? `, which ${saved.expects}.` : `, with the ${count(saved.steps, "step")} that it had then.`} It is listed under Cases.
        </Message>
      )}
      {children(saved)}
    </div>
  );
}

function Doubt({ saved, children }) {
  if (!saved?.unproven) return null;
  return (
    <div class="notice caution card" role="status">
      <b>It may not decide as the gateway did</b>
      <p>{saved.unproven}</p>
      {children}
    </div>
  );
}

function Trace({ launch, number, pick, follows, outcome }) {
  const call = { launch, number };
  const [newest, last] = [usePanelState("newest_call"), useRef(null)];
  const isThis = (it) => it?.launch === launch && it.number === number;
  // Asking for a call that was chosen also has the kernel keep it.
  const reply = useReply(follows && isThis(newest) ? null : "traffic.show", call, [outcome, follows, isThis(newest)]);
  const shown = (last.current = [newest, reply.value, last.current].find(isThis) ?? last.current);
  const error = reply.isCurrent && reply.error;
  const off = !(useSettled([number]) || !follows) || !isThis(shown);
  return (
    <>
      <div class="scroll">
        <Message error={error} />
        {shown && (isThis(shown) || !error) && <Result html={shown.html} stale={!isThis(shown)} />}
      </div>
      <Saving key={number} kind="case" {...{ number, pick }}>
        {(saved) => <SaveCase {...{ call, saved, off }} />}
      </Saving>
    </>
  );
}

function SaveCase({ call, saved, off }) {
  const [command, [expect, setExpect]] = [useCommand(), useState("")];
  return (
    <>
      <Message error={command.error} />
      <Doubt saved={saved}>
        {saved?.can_keep_secrets && (
          <Button onClick={() => command.run("traffic.keep_secrets", call)}>Keep the original secrets in its file</Button>
        )}
      </Doubt>
      {!saved && (
        <div class="row">
          <Select label="Label" value={expect} options={LABELS} onChange={setExpect} />
          <Button off={off} onClick={() => command.run("traffic.save", { ...call, expect })}>
            Save call {call.number} as a case
          </Button>
        </div>
      )}
    </>
  );
}

function Conversation({ launch, number, pick, follows }) {
  const [call, command, [label, setLabel]] = [{ launch, number }, useCommand(), useKept("traffic.label", false)];
  const { value, error, isCurrent } = useReply("traffic.timeline", call, [], TIMELINE_MS);
  const off = !(useSettled([number]) || !follows) || !isCurrent || !value;
  const savedFor = useRef(null);
  const save = () => ((savedFor.current = number), command.run("traffic.save_scenario", { ...call, label }));
  return (
    <>
      <div class="scroll">
        <Message error={error} />
        {value && <Timeline timeline={value} stale={!isCurrent} {...{ number, pick }} />}
        {!value && !error && <Message>Waiting for the kernel.</Message>}
      </div>
      <Saving kind="scenario" {...{ number, pick }}>
        {(saved) => (
          <>
            {savedFor.current === number && (
              <>
                <Message error={command.error} />
                <Progress name="scenario" doing="Replaying it" cancellable={false} />
              </>
            )}
            <Doubt saved={saved} />
            <div class="row wraps">
              <JobButton job="scenario" off={off} onClick={save}>
                Save as a scenario
              </JobButton>
              <label class="tick">
                <input type="checkbox" checked={label} onChange={() => setLabel(!label)} />
                Expect these decisions
              </label>
            </div>
          </>
        )}
      </Saving>
    </>
  );
}

function Timeline({ timeline: { conversation, entries, may_lack_calls }, stale, number, pick }) {
  const element = useRef();
  useLayoutEffect(() => {
    const [chosen, pane] = [element.current.querySelector('[aria-pressed="true"]'), element.current.parentElement];
    // Not `scrollIntoView`, which would move the notebook too.
    const below = chosen && chosen.getBoundingClientRect().bottom - pane.getBoundingClientRect().bottom;
    if (below > 0) pane.scrollTop += below + 60;
  }, [number, stale]);
  return (
    <div ref={element} class={stale ? "stale" : ""}>
      <Message>
        {conversation
          ? `Conversation ${conversation}`
          : "This client's calls. Its messages show here too once its model is reached through the gateway, as Agents sets it up."}
      </Message>
      <Message>{may_lack_calls && "The gateway keeps only its latest calls, so earlier ones may be missing."}</Message>
      <ol class="timeline" aria-label="Timeline">
        {entries.map((each) =>
          each.role ? (
            <li class={`said said-${each.role}`}>
              <b>{each.role}</b>
              <div>{each.text}</div>
            </li>
          ) : (
            <li>
              <Item chosen={each.number === number} onClick={() => pick(each.number)}>
                <span class="clip grow">
                  <b>{each.tool}</b> <span class="wb-muted">{each.arguments}</span>
                </span>
                <Outcome
                  outcome={each.error ? "no result" : each.outcome}
                  enforced={each.enforced !== each.outcome && each.enforced}
                />
              </Item>
              {[each.reason, each.error].filter(Boolean).map((text) => (
                <div class="wb-muted">{text}</div>
              ))}
              {each.marks.length > 0 && <div class="wb-warn">It marks the conversation: {each.marks.join(", ")}</div>}
              {each.result && (
                <details>
                  <summary>Its result</summary>
                  <pre>{each.result}</pre>
                </details>
              )}
            </li>
          ),
        )}
      </ol>
    </div>
  );
}
