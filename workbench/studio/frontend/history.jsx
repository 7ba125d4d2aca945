import { useEffect, useState } from "preact/hooks";
import { Button, Message, count, useCommand } from "./controls.jsx";
import { usePanelState } from "./store.js";

const SAID_MS = 5000;

/** Undo and Redo for the top bar, and what goes below it: why one was refused, or the whole history. */
export function useHistory() {
  const state = usePanelState("history");
  const command = useCommand(state);
  const [listing, setListing] = useState(false);
  const [said, setSaid] = useState({});
  const turn = (how, step) => command.run(`history.${how}`, { step: step.number }).then(setSaid);
  useEffect(() => {
    const timer = said.ok && setTimeout(() => setSaid({}), SAID_MS);
    return () => clearTimeout(timer);
  }, [said]);

  const turner = (how, text) => (
    <Button
      kind="quiet"
      repeats
      off={!state?.[how]}
      label={text}
      title={state?.[how] ? `${text}: ${state[how].label}` : `There is nothing to ${how}`}
      onClick={() => turn(how, state[how])}
    >
      {text}
    </Button>
  );
  const buttons = (
    <div class="turns">
      <span class="clip wb-muted" role="status" title={said.value}>
        {said.value}
      </span>
      {turner("undo", "Undo")}
      {turner("redo", "Redo")}
      <button class="button quiet" aria-expanded={listing} onClick={() => setListing(!listing)}>
        History
      </button>
    </div>
  );
  const error = said.error && command.error;
  const drawer = (listing || error) && (
    <section class="history" aria-label="History">
      {error && (
        <div class="row">
          <Message error={error} />
          <Button kind="quiet" label="Close this message" onClick={() => setSaid({})}>
            &times;
          </Button>
        </div>
      )}
      {listing && state && <Steps {...{ state, turn }} />}
    </section>
  );
  return { buttons, drawer };
}

function Steps({ state, turn }) {
  if (!state.total) return <Message>Every change to the project's files will be listed here.</Message>;
  const older = state.total - state.steps.length;
  return (
    <ul aria-label="Changes, newest first">
      {state.steps.map((step) => (
        <Step key={step.number} {...{ step, turn }} />
      ))}
      {older > 0 && <li class="wb-muted">project.history lists {count(older, "older change")} too.</li>}
    </ul>
  );
}

function Step({ step, turn }) {
  const diff = useCommand();
  const [open, setOpen] = useState(false);
  const toggle = () => (setOpen(!open), open || diff.run("history.diff", { step: step.number }));
  const link = (how, text, title) => (
    <button class="link" title={title} aria-label={`${text} step ${step.number}`} onClick={() => turn(how, step)}>
      {text}
    </button>
  );
  return (
    <li class={step.undone ? "undone" : ""}>
      <div class="row">
        <span class="wb-muted number">{step.number}</span>
        <button class="clip grow label" aria-expanded={open} title="Show what it changed" onClick={toggle}>
          {step.label} <span class="wb-muted">{step.files}</span>
        </button>
        <time class="wb-muted">{when(step.time)}</time>
        {step.undone && link("redo", "Redo")}
        {!step.undone && link("undo", "Undo", "Take back this step, and keep later ones")}
        {!step.undone && link("restore", "Restore", "Put its files back as they were before it")}
      </div>
      {open && <Message error={diff.error} />}
      {open && diff.ok && <Diff text={diff.value} />}
    </li>
  );
}

function Diff({ text }) {
  const tone = (line) => ({ "+": "wb-good", "-": "wb-bad", "@": "wb-muted" })[line[0]];
  return (
    <pre>
      {text.split("\n").map((line) => (
        <span class={tone(line)}>{`${line}\n`}</span>
      ))}
    </pre>
  );
}

function when(seconds) {
  const time = new Date(seconds * 1000);
  const day = time.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return time.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit" });
}
