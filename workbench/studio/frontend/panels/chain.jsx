import { usePanelState, useStore } from "../store.js";

const STATUSES = {
  ok: ["\u2713", "let it go on"],
  refused: ["\u2715", "refused it"],
  asked: ["?", "waits for a person"],
  failed: ["!", "failed"],
  skipped: ["\u2013", "could not judge it"],
  "": ["", "not reached"],
};

/** A call's way through the gate, lit for the chosen case. Pressing an evaluator chooses it for editing. */
export function Chain({ stale }) {
  const [stops, editing, store] = [usePanelState("chain"), usePanelState("editing")?.chosen, useStore()];
  if (!stops) return null;
  return (
    <ol class={stale && stops.some((each) => each.status) ? "chain stale" : "chain"} aria-label="The way through the gate">
      {stops.map(({ kind, name, status, summary }) => {
        const [sign, word] = STATUSES[status];
        const about = { class: "stop", title: summary || word };
        const text = (
          <>
            <span class="mark" role="img" aria-label={word}>
              {sign}
            </span>
            <span class="clip">{name}</span>
          </>
        );
        return (
          <li key={`${kind} ${name}`} class={`stop-${status || "off"}`}>
            {kind === "evaluator" ? (
              <button {...about} aria-pressed={name === editing} onClick={() => store.call("shell.choose", { name })}>
                {text}
              </button>
            ) : (
              <span {...about}>{text}</span>
            )}
          </li>
        );
      })}
    </ol>
  );
}
