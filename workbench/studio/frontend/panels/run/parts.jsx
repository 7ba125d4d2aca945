// What the Run group's panels share.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Empty, Message, useCommand } from "../../controls.jsx";
import { useKept, usePanelState, useSilence, useStore } from "../../store.js";

const SETTLE_MS = 700;
const LONGEST_REST_MS = 5000;

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** The gateway's state. It is "unknown" once the kernel is gone. A busy kernel still sends its views. */
export function useGateway() {
  const [gateway, silent] = [usePanelState("gateway"), useSilence()];
  const { gone } = useStore();
  return (silent && gone) || !gateway ? { state: "unknown" } : gateway;
}

/** False for a moment after a change, so that a click cannot land on what has just taken another's place. */
export function useSettled(inputs) {
  const [settled, setSettled] = useState(false);
  useLayoutEffect(() => {
    setSettled(false);
    const timer = setTimeout(() => setSettled(true), SETTLE_MS);
    return () => clearTimeout(timer);
  }, inputs);
  return settled;
}

/** The reply to a command that only reads. It is asked again when `inputs` change, and every `everyMs`.
 * With no command, nothing is asked. */
export function useReply(command, values, inputs = [], everyMs = 0) {
  const [store, asked] = [useStore(), JSON.stringify(values)];
  const [[reply, setReply], before] = [useState({}), useRef()];
  useEffect(() => {
    let [wanted, timer] = [true, null];
    async function ask() {
      await before.current; // One at a time, so that none pile up behind a busy kernel.
      if (!wanted) return;
      const began = performance.now();
      const got = await (before.current = store.send(command, values).then(
        (value) => ({ value }),
        (error) => ({ error: error.message }),
      ));
      if (!wanted) return;
      setReply({ ...got, asked });
      const rest = Math.min(5 * (performance.now() - began), LONGEST_REST_MS); // A costly one is asked less often.
      if (everyMs) timer = setTimeout(ask, Math.max(everyMs, rest));
    }
    if (command) ask();
    return () => ((wanted = false), clearTimeout(timer));
  }, [asked, ...inputs]);
  return { ...reply, isCurrent: reply.asked === asked };
}

const NOT_HERE = {
  stopped: ["This notebook runs no gateway", "Start one under Gateway."],
  crashed: ["The gateway has crashed", "Its log, and Start, are under Gateway."],
  elsewhere: ["Another notebook runs the gateway", "Look there, or press Take over under Gateway."],
  silent: ["The gateway does not answer", "Wait, or press Stop and then Start under Gateway."],
  unknown: ["The kernel is gone", "A gateway ends with the kernel that started it. Run this cell again."],
};

/** Its children while this notebook's gateway runs, and otherwise why they are not there. */
export function WhileRunning({ open, children }) {
  const { state } = useGateway();
  if (state === "running") return children;
  const [title, advice] = NOT_HERE[state];
  return (
    <Empty title={title}>
      <p>{advice}</p>
      {open && state !== "unknown" && <Button onClick={() => open("gateway")}>Go to Gateway</Button>}
    </Empty>
  );
}

export function Filter({ label, placeholder, query, setQuery }) {
  const onInput = (event) => setQuery(event.currentTarget.value);
  return <input type="search" aria-label={label} value={query} {...{ placeholder, onInput }} />;
}

/** A unified diff. A header is known by its place, as a changed line may start with dashes too. */
export function Diff({ text }) {
  const lines = text.split("\n");
  const opens = (at) => lines[at]?.startsWith("--- ") && lines[at + 2]?.startsWith("@@");
  return (
    <pre class="diff">
      {lines.map((line, at) => {
        if (opens(at)) return <b>{line.slice(4).replace(/ \(running\)$/, "")}</b>;
        if (opens(at - 1) || (line[0] === "@" && (at === 0 || opens(at - 2)))) return null;
        if (line[0] === "@") return <div class="wb-muted">{"\u22ef"}</div>;
        return <div class={{ "+": "added", "-": "removed" }[line[0]]}>{line}</div>;
      })}
    </pre>
  );
}

/** A button that opens a form for `command`. What is typed is kept until it is taken or cancelled. */
export function AddForm({ command, title, submit, children }) {
  const [[values, setValues], adding] = [useKept(command, null), useCommand()];
  const [failed, setFailed] = useState(false);
  if (!values) return <Button onClick={() => (setValues({}), setFailed(false))}>{title}</Button>;
  const field = (key, label, { hint, wide, ...props } = {}) => (
    <label class={wide ? "field wide" : "field"} key={key}>
      {label}
      <input
        autocomplete="off"
        spellcheck={false}
        value={values[key] ?? ""}
        onInput={({ currentTarget: { value } }) => setValues((old) => ({ ...old, [key]: value }))}
        {...props}
      />
      {hint && <small>{hint}</small>}
    </label>
  );
  async function onSubmit(event) {
    event.preventDefault();
    const { ok } = await adding.run(command, values);
    ok ? setValues(null) : setFailed(true);
  }
  return (
    <form class="card adding" aria-label={title} onSubmit={onSubmit}>
      <div class="form">{children(field)}</div>
      <Message error={failed && adding.error} />
      <div class="row">
        <Button kind="primary" type="submit">
          {submit}
        </Button>
        <Button kind="quiet" onClick={() => setValues(null)}>
          Cancel
        </Button>
      </div>
    </form>
  );
}
