// Only the rows in sight are drawn, so ten thousand scroll like ten.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Badge, Verdict } from "../controls.jsx";

const ONE_LINE_WIDTH = 900;
const SPARE = 6;
const COLUMNS = [
  ["verdict", "Verdict"],
  ["name", "Case"],
  ["tool", "Call"],
  ["expect", "Expected"],
  ["outcome", "Got"],
];
export const LABEL_KEYS = { a: "allow", p: "pass", w: "warn", b: "block", u: "" };

export function Grid({ rows, cursor, onCursor, onLabel, sort, onSort }) {
  const id = useId();
  const scroller = useRef(null);
  const [window, setWindow] = useState({ top: 0, height: 600, width: 0 });
  function measure() {
    const box = scroller.current;
    if (box) setWindow({ top: box.scrollTop, height: box.clientHeight, width: box.offsetWidth });
  }
  const stacked = window.width < ONE_LINE_WIDTH; // The call then has a line of its own.
  const rowHeight = stacked ? 42 : 28;
  const at = rows.findIndex((row) => row.name === cursor);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);

  function bringIntoSight(position) {
    const box = scroller.current;
    box.scrollTop = Math.max(Math.min(box.scrollTop, position * rowHeight), (position + 2) * rowHeight - box.clientHeight);
  }

  // The buttons act on the chosen row, so it must not be chosen out of sight.
  useLayoutEffect(() => void (at >= 0 && bringIntoSight(at)), [cursor, rowHeight]);

  function moveTo(position) {
    const to = Math.max(0, Math.min(position, rows.length - 1));
    bringIntoSight(to);
    if (rows[to]) onCursor(rows[to].name);
  }

  function onKeyDown(event) {
    if (event.target !== event.currentTarget || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.floor(window.height / rowHeight) - 2;
    const steps = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      Home: -Infinity,
      End: Infinity,
    };
    const labels = event.key in LABEL_KEYS && at >= 0;
    if (!labels && !(event.key in steps)) return;
    event.preventDefault();
    if (labels) onLabel(rows[at], LABEL_KEYS[event.key]);
    moveTo(at + (steps[event.key] ?? 1));
  }

  const first = Math.max(0, Math.min(Math.floor(window.top / rowHeight), rows.length) - SPARE);
  const shown = rows.slice(first, first + Math.ceil(window.height / rowHeight) + 2 * SPARE);
  return (
    <div
      ref={scroller}
      class={stacked ? "grid stacked" : "grid"}
      role="grid"
      tabIndex={0}
      aria-label="Cases"
      aria-rowcount={rows.length + 1}
      aria-activedescendant={at >= 0 ? `${id}-${at}` : undefined}
      onScroll={measure}
      onKeyDown={onKeyDown}
    >
      <div role="row" class="head">
        {COLUMNS.map(([key, title]) => (
          <div
            role="columnheader"
            aria-sort={sort?.key === key ? (sort.up ? "ascending" : "descending") : "none"}
          >
            <button
              aria-label={`Sort by ${title}`}
              onClick={() =>
                onSort(sort?.key !== key ? { key, up: true } : sort.up ? { key, up: false } : null)
              }
            >
              {key === "verdict" ? sort?.key !== key && "\u21c5" : title}
              {sort?.key === key && (sort.up ? " \u2191" : " \u2193")}
            </button>
          </div>
        ))}
      </div>
      <div role="rowgroup" style={{ height: `${rows.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` }}>
        {shown.map((row, offset) => (
          <div
            key={row.name}
            id={`${id}-${first + offset}`}
            role="row"
            aria-rowindex={first + offset + 2}
            aria-selected={row.name === cursor}
            onClick={() => onCursor(row.name)}
          >
            <div role="gridcell" class={row.current ? "" : "stale"}>
              <Verdict verdict={row.verdict} />
            </div>
            <div role="gridcell" class="clip" title={row.tags ? `${row.title} (${row.tags})` : row.title}>
              {row.title}
            </div>
            <div role="gridcell" class="clip" title={`${row.tool} ${row.args}`}>
              {row.tool} <span class="wb-muted">{row.args}</span>
            </div>
            <div role="gridcell" class="clip">
              {row.expect}
            </div>
            <div role="gridcell" class={row.current ? "clip" : "clip stale"}>
              {row.outcome && <Badge outcome={row.outcome} />}
            </div>
          </div>
        ))}
      </div>
    </div>
  );
}
