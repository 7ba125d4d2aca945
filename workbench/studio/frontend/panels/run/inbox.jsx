import { Button, Empty, Message, Pane, count, useCommand } from "../../controls.jsx";
import { usePanelState } from "../../store.js";
import { Diff, WhileRunning, useGateway, useSettled } from "./parts.jsx";

const NONE = { shown: [], total: 0 };

/** In the top bar, whichever panel is open. */
export function InboxSign({ open }) {
  const [calls, changes] = [usePanelState("approvals")?.total, usePanelState("changes")?.total];
  const missed = usePanelState("missed_answers")?.length;
  if (useGateway().state !== "running" || !(missed || calls || changes)) return null;
  const text = calls
    ? `${count(calls, "call")} to approve`
    : missed
      ? `${count(missed, "answer")} did not count`
      : `${count(changes, "change")} to review`;
  return (
    <span class="waiting" role="status">
      {open ? (
        <button class="wb-badge wb-warn" onClick={() => open("inbox")}>
          {text}
        </button>
      ) : (
        <span class="wb-badge wb-warn">{text}</span>
      )}
    </span>
  );
}

export function InboxPanel({ open }) {
  const [approvals, changes] = [usePanelState("approvals") ?? NONE, usePanelState("changes") ?? NONE];
  const isRunning = useGateway().state === "running";
  return (
    <>
      <Pane title="Calls to approve">
        <Missed />
        <WhileRunning open={open}>
          <Cards {...approvals} label="Calls that wait for approval" noun="newer call" Card={Approval}>
            <Empty title="No call waits">
              <p>A rule whose effect is ask holds its calls here, until you approve or deny them.</p>
            </Empty>
          </Cards>
        </WhileRunning>
      </Pane>
      {isRunning && (
        <Pane title="Changed tools">
          <Cards {...changes} label="Changed tools" noun="further change" Card={Change}>
            <Empty title="No change to review">
              <p>A model obeys what a server says of its tools. When a server changes that, it shows here.</p>
            </Empty>
          </Cards>
        </Pane>
      )}
    </>
  );
}

function Missed() {
  const [sentences, command] = [usePanelState("missed_answers") ?? [], useCommand()];
  const settled = useSettled([sentences.join()]);
  return sentences.map((sentence) => (
    <div key={sentence} class="notice broken card" role="alert">
      <p>{sentence}</p>
      <Button off={!settled} onClick={() => command.run("inbox.dismiss", { sentence })}>
        Dismiss
      </Button>
    </div>
  ));
}

function Cards({ shown, total, label, noun, Card, children }) {
  const notices = usePanelState("missed_answers")?.length; // They push the cards down.
  if (!total) return children;
  return (
    <ul aria-label={label}>
      {shown.map((each, place) => (
        <Card key={each.id} it={each} place={`${notices} ${place}`} />
      ))}
      {total > shown.length && <li class="wb-muted">{count(total - shown.length, noun)} not shown</li>}
    </ul>
  );
}

function Change({ it: { id, summary, diff, held, name, kind, change }, place }) {
  const [command, settled] = [useCommand(), useSettled([place])];
  return (
    <li class="approval" aria-label={`Change of ${name ?? kind}`}>
      <b>{summary}</b>
      <p class={held ? "wb-muted" : "wb-warn"}>
        {held ? "It is held from agents until you accept it." : "It is not held, so agents are served the change."}
      </p>
      <Diff text={diff} />
      <Message error={command.error} />
      <div class="row">
        <Button off={!settled || command.ok} onClick={() => command.run("inbox.accept", { id })}>
          Accept {change === "removed" ? "the removal" : "this change"}
        </Button>
      </div>
    </li>
  );
}

function Approval({ it: approval, place }) {
  const [command, reveal] = [useCommand(), useCommand()];
  const { id, target, namespace, conversations, reasons, expires_at } = approval;
  const { call, cautions, hidden } = reveal.value ?? approval;
  const settled = useSettled([place, call]);
  const off = !settled || command.ok;
  return (
    <li class="approval" aria-label={`Approval of ${target}`}>
      <p class="wb-head">
        <b>{target}</b>
        <span class="wb-muted">in {namespace}</span>
        <span class="wb-time">until {new Date(expires_at).toLocaleString()}</span>
      </p>
      <dl>
        <dt>Caller</dt>
        <dd>{approval.shown_caller}</dd>
        <dt>Conversation</dt>
        <dd>{conversations.join(", ") || "(none)"}</dd>
        <dt>Bound to</dt>
        <dd>{approval.bound_to}</dd>
        <dt>Why</dt>
        <dd>
          {reasons.map((reason) => (
            <div>{reason}</div>
          ))}
        </dd>
      </dl>
      <pre>{call}</pre>
      {cautions.map((caution) => (
        <p class="wb-warn">{caution}</p>
      ))}
      {approval.is_outdated && (
        <p class="wb-warn">
          This was asked under revision {approval.revision}, and another runs now. Approving it lets no call
          through: the agent's next try is a new question.
        </p>
      )}
      <Message error={command.error ?? reveal.error} />
      <div class="row">
        <Button
          kind={hidden ? "" : "primary"}
          off={off}
          onClick={() => command.run("inbox.approve", { id, accept_hidden: hidden > 0 || !!reveal.ok })}
        >
          {hidden ? "Approve with parts hidden" : "Approve"}
        </Button>
        <Button kind="danger" off={off} onClick={() => command.run("inbox.deny", { id })}>
          Deny
        </Button>
        {hidden > 0 && !reveal.ok && (
          <Button kind="quiet" onClick={() => reveal.run("inbox.reveal", { id })}>
            Reveal
          </Button>
        )}
      </div>
    </li>
  );
}
