import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useJob, useStore } from "./store.js";

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Calls commands, and holds the last one's value or error for showing beside its control.
 * The error goes once `about` changes. The command that is under way is not sent again.
 */
export function useCommand(about) {
  const [store, underWay] = [useStore(), useRef(null)];
  const [last, setLast] = useState({});
  const now = JSON.stringify(about);
  const then = useMemo(() => now, [last]);
  async function send(key, command, values) {
    const outcome = await store.call(command, values).then(
      (value) => ({ value, ok: true }),
      (error) => ({ error: error.message }),
    );
    if (underWay.current?.key === key) underWay.current = null;
    setLast(outcome);
    return outcome;
  }
  function run(command, values) {
    const key = JSON.stringify([command, values]);
    if (underWay.current?.key !== key) underWay.current = { key, outcome: send(key, command, values) };
    return underWay.current.outcome;
  }
  return { ...last, error: then === now ? last.error : undefined, run };
}

/** By the second click of a double click, the first may have put another thing under the pointer. */
export function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target.closest("button:not([data-repeats])")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/**
 * It is never really disabled: that would drop the keyboard's focus into the notebook.
 * One that `repeats` is meant to be pressed several times in quick succession.
 */
export function Button({ kind = "", off, repeats, onClick, label, title, children, type = "button" }) {
  return (
    <button
      type={type}
      class={`button ${kind}`}
      aria-disabled={!!off}
      data-repeats={repeats}
      aria-label={label}
      title={title ?? label}
      onClick={(event) => (off ? event.preventDefault() : onClick?.(event))}
    >
      {children}
    </button>
  );
}

/** A button that is off while that job runs. */
export function JobButton({ job, off, ...props }) {
  return <Button off={useJob(job)?.busy || off} {...props} />;
}

export function Message({ error, children }) {
  if (error)
    return (
      <p class="message error" role="alert">
        {error}
      </p>
    );
  return children ? (
    <p class="message" role="status">
      {children}
    </p>
  ) : null;
}

/** A job's progress with its Cancel, then what it said or why it failed. */
export function Progress({ name, doing, errors = true, cancellable = true }) {
  const [job, store] = [useJob(name), useStore()];
  if (!job?.busy) return <Message error={errors && job?.error}>{job?.line}</Message>;
  return (
    <div class="progress" role="status">
      <progress aria-label={doing} {...(job.fraction === null ? {} : { value: job.fraction })} />
      <span class="clip">{job.line || doing}</span>
      {cancellable && (
        <button class="link" onClick={() => store.send("shell.cancel", { job: name })}>
          Cancel
        </button>
      )}
    </div>
  );
}

export function Field({ label, hint, wide, children }) {
  const id = useId();
  return (
    <div class={wide ? "field wide" : "field"}>
      <label for={id}>{label}</label>
      {children(id)}
      {hint && <small>{hint}</small>}
    </div>
  );
}

/** Options are values, or [value, text] pairs. The present value is always among them. */
export function Select({ value, options, onChange, label, id }) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (!pairs.some(([each]) => each === value)) pairs.unshift([value, value]);
  return (
    <select
      id={id}
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {pairs.map(([each, text]) => (
        <option value={each}>{text}</option>
      ))}
    </select>
  );
}

export function Choice({ label, hint, wide, ...props }) {
  return <Field {...{ label, hint, wide }}>{(id) => <Select id={id} {...props} />}</Field>;
}

/** Shows the kernel's value, except while it is being typed in. `onCommit` is for Enter and leaving. */
export function Input({ value, onType, onCommit, multiline, label, takesFocus, ...props }) {
  const element = useRef(null);
  const typing = useRef(false);
  useLayoutEffect(() => {
    if (!typing.current) element.current.value = value ?? "";
  }, [value]);
  useLayoutEffect(() => void (takesFocus && element.current.focus()), []);

  function type(event) {
    typing.current = true;
    onType?.(event.currentTarget.value);
  }

  function commit(event) {
    if (onCommit) typing.current = false;
    onCommit?.(event.currentTarget.value);
  }

  const Tag = multiline ? "textarea" : "input";
  return (
    <Tag
      ref={element}
      aria-label={label}
      rows={multiline && 1}
      autocomplete="off"
      spellcheck={false}
      onInput={type}
      onChange={commit}
      onBlur={() => (typing.current = false)}
      {...props}
    />
  );
}

export function Text({ label, hint, wide, ...props }) {
  return <Field {...{ label, hint, wide }}>{(id) => <Input id={id} {...props} />}</Field>;
}

export const Item = ({ chosen, ...props }) => <button class="item" aria-pressed={chosen} {...props} />;

/** `options` gives the text for each value. */
export function Segments({ label, value, options, onChange }) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {Object.entries(options).map(([each, text]) => (
        <button aria-pressed={each === value} onClick={() => onChange(each)}>
          {text}
        </button>
      ))}
    </div>
  );
}

/** A result's own HTML, which the kernel's templates have escaped. Opened sections stay open as it changes. */
export function Result({ html, stale }) {
  const element = useRef(null);
  useLayoutEffect(() => {
    const sections = () => [...element.current.querySelectorAll("details")];
    const kind = (section) => section.firstElementChild.textContent.replace(/[\d,]+ | \(.*|s$/g, "");
    const opened = new Set(
      sections()
        .filter((section) => section.open)
        .map(kind),
    );
    element.current.innerHTML = html;
    for (const section of sections()) section.open ||= opened.has(kind(section));
  }, [html]);
  return <div ref={element} class={stale ? "result stale" : "result"} />;
}

/** What a job last made, which says so when the gate or the cases have changed. Until there is one, `children`. */
export function JobResult({ job, result, children }) {
  const busy = useJob(job)?.busy;
  if (!result) return children;
  return (
    <>
      {!busy && <Message>{result.stale}</Message>}
      <Result html={result.html} stale={busy || !!result.stale} />
    </>
  );
}

export const Badge = ({ outcome }) => <span class={`wb-badge wb-${outcome}`}>{outcome}</span>;

const VERDICTS = {
  passed: ["\u2713", "as expected"],
  failed: ["\u2715", "not as expected"],
  error: ["!", "not decided"],
};

export function Verdict({ verdict }) {
  const [sign, text] = VERDICTS[verdict] ?? ["\u00b7", "no verdict"];
  return (
    <span class={`verdict verdict-${verdict}`} role="img" aria-label={text} title={text}>
      {sign}
    </span>
  );
}

export function Empty({ title, children }) {
  return (
    <div class="empty">
      <b>{title}</b>
      {children}
    </div>
  );
}

export function Pane({ title, tools, flush, slim, children }) {
  return (
    <section class={slim ? "pane slim" : "pane"} aria-label={title}>
      <header>
        <h2 class="clip">{title}</h2>
        {tools}
      </header>
      <div class={flush ? "body flush" : "body"}>{children}</div>
    </section>
  );
}

/** For a panel that is about one evaluator, in a project that has none. */
export function NoEvaluator({ title }) {
  const adding = useCommand();
  return (
    <Pane title={title}>
      <Empty title="There is no evaluator to show">
        <p>An evaluator picks out requests, asks an engine about each, and lets an action decide.</p>
        <Button kind="primary" onClick={() => adding.run("evaluator.add")}>
          Add an evaluator
        </Button>
        <Message error={adding.error} />
      </Empty>
    </Pane>
  );
}

const ENGINE_MODES = [
  ["record", "Ask for missing replies"],
  ["replay", "Recorded replies only"],
  ["live", "Ask afresh"],
];

export const EngineSelect = (props) => <Select label="Engine replies" options={ENGINE_MODES} {...props} />;
