import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Empty, JobButton, Message, Pane, Progress, Segments, useCommand } from "../../controls.jsx";
import { useJob, useKept } from "../../store.js";
import { Diff, Filter, WhileRunning, clock, useGateway, useReply, useSettled } from "./parts.jsx";
import { Servers } from "./servers.jsx";

const LOG_MS = 1000;

function sign({ state, status }) {
  if (state === "unknown") return ["", ""];
  if (state === "stopped") return ["", "No gateway here"];
  if (state === "crashed") return ["wb-bad", "Gateway crashed"];
  if (state === "silent") return ["wb-bad", "Gateway not answering"];
  if (state === "elsewhere") return ["wb-warn", "Gateway in another notebook"];
  if (status?.drift.length) return ["wb-warn", "Gateway differs from the files"];
  return [status?.is_current ? "wb-good" : "", "Gateway running"];
}

/** In the top bar, whichever panel is open. */
export function GatewaySign() {
  const [gateway, isBusy] = [useGateway(), useJob("gateway")?.busy];
  const isDown = gateway.state === "stopped" || gateway.state === "crashed";
  const [tone, text] = isDown && isBusy ? ["", "Gateway starting"] : sign(gateway);
  return (
    <span class={`sign ${tone}`} role="status" title={text}>
      <span class="clip">{text}</span>
    </span>
  );
}

export function GatewayPanel({ open }) {
  const [gateway, isBusy, stopping] = [useGateway(), useJob("gateway")?.busy, useJob("stop")?.busy];
  const { state, status } = gateway;
  const command = useCommand([state, !!isBusy]);
  const isUp = state === "running" || state === "silent";
  // Start and Deploy share a place, and the second click of a double click must not stop or deploy.
  const off = !useSettled([isUp]) || stopping;
  const [modelServer] = useKept("gateway.model_server", "");
  const start = (take_over) => run("start", { take_over, model_server: modelServer });
  const run = (name, values) => command.run(`gateway.${name}`, values);
  const tools = isUp ? (
    <>
      <Button kind="quiet" off={off} onClick={() => run("stop")}>
        Stop
      </Button>
      <JobButton job="gateway" kind={status?.drift.length ? "primary" : ""} off={off} onClick={() => run("deploy")}>
        Deploy
      </JobButton>
    </>
  ) : (
    (state === "stopped" || state === "crashed") && (
      <JobButton job="gateway" kind="primary" off={off} onClick={() => start(false)}>
        Start
      </JobButton>
    )
  );
  return (
    <>
      <Pane title="Gateway" tools={tools}>
        <Message error={command.error} />
        {state !== "unknown" && <Progress name="gateway" doing="Working" cancellable={gateway.can_cancel} />}
        {state !== "unknown" && <Progress name="stop" doing="Stopping" cancellable={false} />}
        {state === "running" ? <Running {...{ gateway, open }} /> : <NotRunning {...{ gateway, start }} />}
        {state !== "unknown" && <Servers />}
        {!isUp && state !== "unknown" && <ModelServer last={gateway.model_server} />}
      </Pane>
      <Past {...{ gateway, run }} />
    </>
  );
}

function Running({ gateway: { status, url }, open }) {
  const [showsDiff, showDiff] = useKept("gateway.diff", false);
  if (!status) return <Message>Asking the gateway.</Message>;
  const { revision, drift, drafts, is_current, overrides_files, reloads } = status;
  const sameAs = status.revisions.find((each) => each.id === revision)?.same_as;
  const what = revision ? `Revision ${revision}` : "The gateway";
  return (
    <>
      {drift.length > 0 ? (
        <div class={`notice caution card ${is_current ? "" : "stale"}`}>
          <b>What runs differs from the files</b>
          {overrides_files && (
            <p>
              {what} is {sameAs ? `a rollback to revision ${sameAs}` : "a change made on the gateway"}. It stays,
              also after Stop and Start, until you press Deploy
              {reloads && " or the gate's files are edited outside the Studio, since this launch applies such edits"}.
            </p>
          )}
          {drift.map((sentence) => (
            <p>{sentence}</p>
          ))}
          <button class="link" aria-expanded={showsDiff} onClick={() => showDiff(!showsDiff)}>
            {showsDiff ? "Hide" : "Show"} the difference as source
          </button>
          {showsDiff && (
            <Changes revision={null} inputs={[revision, is_current]} same="The source is the same. Servers, callers and keys are no part of it." />
          )}
        </div>
      ) : (
        <p role="status">
          {is_current ? <b>{`${what} runs the ${drafts.length ? "saved " : ""}files.`}</b> : "Comparing it with the files."}
        </p>
      )}
      {drafts.length > 0 && (
        <p class="notice caution card">
          Deploy leaves out what is still a draft: the {drafts.join(", the ")}. Mend that under Write.
        </p>
      )}
      <p class="wb-head">
        <code>{url}</code>
        {open && (
          <button class="link" onClick={() => open("agents")}>
            Connect an agent
          </button>
        )}
        {status.stand_in && <span class="wb-badge wb-label">stand-in model</span>}
      </p>
    </>
  );
}

function NotRunning({ gateway: { state, ending, other }, start }) {
  const [asks, ask] = useState(false);
  const [starting, settled] = [useJob("gateway")?.busy, useSettled([asks])];
  const given = other?.given_servers.join(", ");
  if (state === "unknown" || state === "silent") return <WhileRunning />;
  if (state === "elsewhere")
    return (
      <div class="notice caution card">
        <b>Another notebook or script runs the gateway</b>
        <p>It serves on port {other.port}. Only that notebook can deploy to it and see its traffic.</p>
        {asks && (
          <p>
            Taking over stops it, ends its clients' calls, and starts a gateway here.
            {given && ` The servers that it was given at its launch are lost: ${given}.`}
          </p>
        )}
        <div class="row">
          {asks ? (
            <>
              <Button onClick={() => ask(false)}>Leave it running</Button>
              <Button kind="danger" off={!settled} onClick={() => (ask(false), start(true))}>
                Stop it and start here
              </Button>
            </>
          ) : (
            <JobButton job="gateway" onClick={() => ask(true)}>
              Take over
            </JobButton>
          )}
        </div>
      </div>
    );
  if (starting) return null;
  return (
    <div class={`notice card ${state === "crashed" ? "broken" : ""}`}>
      <b>{state === "crashed" ? "The gateway has crashed" : "This notebook runs no gateway"}</b>
      <p>
        {ending} Start puts the files in front of the servers below, on loopback, with every saved edit that was not
        yet deployed. A rollback that was in force stays instead. Later edits here need Deploy.
      </p>
      <p class="wb-muted">
        One that <code>workbench serve</code> runs is separate, and does not show here.
      </p>
      {given && (
        <p class="wb-warn">
          Its last launch, from another kernel, was also given {given}. Start leaves that out, so run the cell
          that launched it, or attach the server below.
        </p>
      )}
    </div>
  );
}

function ModelServer({ last }) {
  const [address, setAddress] = useKept("gateway.model_server", "");
  return (
    <label class="field model-server">
      <b>Model server</b>
      <input placeholder={last} value={address} onInput={(event) => setAddress(event.currentTarget.value)} />
      <small>Where the gateway passes on an agent's requests to its model. It is read when you press Start.</small>
    </label>
  );
}

function Past({ gateway: { state, status }, run }) {
  const [chosen, choose] = useKept("gateway.past", null);
  const shown = chosen ?? (state === "crashed" ? "log" : "revisions");
  const options = { revisions: "Revisions", log: "Log" };
  return (
    <Pane
      title={options[shown]}
      flush={shown === "log"}
      tools={<Segments label="Revisions or log" value={shown} options={options} onChange={choose} />}
    >
      {shown === "log" ? (
        <Log />
      ) : status ? (
        <ul class="ruled" aria-label="Revisions">
          {status.revisions.map((each, place) => (
            <Revision key={each.id} revision={each} active={status.revision} {...{ place, run }} />
          ))}
        </ul>
      ) : (
        <Empty title="No revisions to show">
          <p>They are listed while the gateway runs here. Each Deploy makes one that you can go back to.</p>
        </Empty>
      )}
    </Pane>
  );
}

function Changes({ revision, inputs, same }) {
  const { value, error } = useReply("gateway.diff", { revision }, inputs);
  return value ? <Diff text={value} /> : <Message error={error}>{value === "" && same}</Message>;
}

function Revision({ revision, active, place, run }) {
  const { id, status, created_at, failure_reason, same_as } = revision;
  const [[opened, setOpened], settled] = [useKept("gateway.revision", null), useSettled([place])];
  const isOpen = opened === id && status === "superseded";
  return (
    <li>
      <div class="row">
        <b>{id}</b>
        <span class="clip grow wb-muted">
          {new Date(created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}
          {same_as && `, the same as ${same_as}`}
        </span>
        {status === "superseded" ? (
          <>
            <Button kind="quiet" label={`Diff of revision ${id}`} onClick={() => setOpened(isOpen ? null : id)}>
              Diff
            </Button>
            <JobButton
              job="gateway"
              off={!settled}
              label={`Roll back to revision ${id}`}
              onClick={() => run("rollback", { revision: id })}
            >
              Roll back
            </JobButton>
          </>
        ) : (
          <span class={`wb-badge ${status === "active" ? "wb-good" : "wb-bad"}`}>{status}</span>
        )}
      </div>
      <Message error={failure_reason} />
      {isOpen && (
        <>
          <Message>{`What rolling back would change. Lines with - run now, and lines with + are revision ${id}'s.`}</Message>
          <Changes key={active} revision={id} inputs={[]} same="Nothing: it is the same gate." />
        </>
      )}
    </li>
  );
}

/** It keeps to the end, unless the reader has scrolled up. */
function Log() {
  const { value, error } = useReply("gateway.log", {}, [], LOG_MS);
  const [query, setQuery] = useKept("gateway.log", "");
  const [element, follows] = [useRef(), useRef(true)];
  const entries = (value ? value.split(/\n(?=\S)/) : []).filter((each) =>
    each.toLowerCase().includes(query.toLowerCase()),
  );
  useLayoutEffect(() => void (follows.current && element.current.scrollTo(0, element.current.scrollHeight)));
  const onScroll = ({ currentTarget: it }) => (follows.current = it.scrollHeight - it.scrollTop - it.clientHeight < 8);
  const tone = (entry) => ({ ERROR: "wb-bad", WARNING: "wb-warn" })[entry.match(/^\S+ (?:\S+ )?([A-Z]+) /)?.[1]];
  return (
    <>
      <div class="row filters">
        <Filter label="Filter the log" placeholder="Filter the latest 300 lines" {...{ query, setQuery }} />
      </div>
      <Message error={error} />
      <div ref={element} class="scroll log" role="log" aria-label="Gateway log" tabIndex={0} onScroll={onScroll}>
        {entries.map((entry) => (
          <div class={tone(entry)}>{entry.replace(/^\d{4}-\S+/, (stamp) => clock(stamp))}</div>
        ))}
        {value === undefined && !error && <span class="wb-muted">Waiting for the kernel.</span>}
        {value !== undefined && !entries.length && (
          <span class="wb-muted">{value ? "No line matches." : "Nothing has been logged."}</span>
        )}
      </div>
    </>
  );
}
