import { useMemo, useRef, useState } from "preact/hooks";
import {
  Button,
  Empty,
  EngineSelect,
  Input,
  JobButton,
  JobResult,
  Message,
  Pane,
  Result,
  Segments,
  count,
} from "../controls.jsx";
import { useKept, usePanelState, useStore } from "../store.js";
import { Grid, LABEL_KEYS } from "./grid.jsx";
import { Matrix } from "./matrix.jsx";
import { Goal, PaidProgress, useCasesCommand } from "./prove_controls.jsx";
import { Report } from "./report.jsx";
import { ChosenCase } from "./chosen_case.jsx";

const SHOW = {
  All: () => true,
  Failing: (row) => row.verdict === "failed" || row.verdict === "error",
  Unlabelled: (row) => !row.expect,
};
const WORST_FIRST = ["failed", "error", "unlabelled", "passed", ""];
const collator = new Intl.Collator(undefined, { numeric: true });

const SORTED_ONCE = ["name", "tool"];
const NO_LABELS = new Map();

/** The two views as one list, with the labels that are still on their way to the file. */
function useRows(labelling, sort) {
  const [described, marks] = [usePanelState("rows"), usePanelState("marks")];
  const unmarked = useMemo(
    () =>
      (described ?? []).map(([name, tool, args, tags, call, title = name], at) => ({
        at,
        name,
        title,
        tool,
        args,
        tags,
        call,
        words: `${title} ${tool} ${args} ${tags}`.toLowerCase(),
      })),
    [described],
  );
  // A label changes neither a name nor a call, and sorting by those is slow.
  const ordered = useMemo(
    () => (SORTED_ONCE.includes(sort?.key) ? sorted(unmarked, sort, collator.compare) : unmarked),
    [unmarked, sort],
  );
  return useMemo(() => {
    const rows = ordered.map(({ at, name, title, tool, args, tags, call, words }) => {
      const [label = "", outcome = "", verdict = "", isCurrent] = marks?.kinds[marks.rows[at]] ?? [];
      const expect = labelling.get(name) ?? label;
      const current = isCurrent && expect === label;
      return { name, title, tool, args, tags, call, words, outcome, verdict, expect, current };
    });
    if (!sort || SORTED_ONCE.includes(sort.key)) return rows;
    const worstFirst = (a, b) => WORST_FIRST.indexOf(a) - WORST_FIRST.indexOf(b);
    return sorted(rows, sort, sort.key === "verdict" ? worstFirst : (a, b) => (a > b) - (a < b));
  }, [ordered, marks, labelling, sort]);
}

const sorted = (rows, { key, up }, order) => [...rows].sort((a, b) => (up ? 1 : -1) * order(a[key], b[key]));

function filter(all, query, show, cell) {
  const words = query.toLowerCase().split(/\s+/);
  return all.filter(
    (row) =>
      SHOW[show](row) &&
      (!cell || cell === `${row.expect} ${row.outcome}`) &&
      words.every((word) => row.words.includes(word)),
  );
}

export function CasesPanel({ open }) {
  const [state, chosen] = [usePanelState("cases"), usePanelState("chosen")];
  const [store, command] = [useStore(), useCasesCommand()];
  const [query, setQuery] = useKept("cases.query", "");
  const [show, setShow] = useKept("cases.show", "All");
  const [cell, setCell] = useKept("cases.cell", null);
  const [sort, setSort] = useKept("cases.sort", null);
  const [engines, setEngines] = useKept("cases.engines", "record");
  const [side, setSide] = useKept("cases.side", "scores");
  const [moving, setMoving] = useState(null); // Where the cursor is, until the kernel has followed.
  const [labelling, setLabelling] = useState(NO_LABELS);
  const choosing = useRef(0);
  const all = useRows(labelling, sort);
  const rows = useMemo(() => filter(all, query, show, cell), [all, query, show, cell]);
  const names = () => rows.map((row) => row.name);
  const filtered = rows.length < all.length;
  const cursor = moving ?? chosen?.name;
  const here = useMemo(() => rows.find((row) => row.name === cursor), [rows, cursor]);

  function moveCursor(name) {
    setMoving(name);
    setSide("trace");
    clearTimeout(choosing.current);
    const arrived = () => setMoving((now) => (now === name ? null : now));
    choosing.current = setTimeout(() => store.call("trace.choose", { name }).then(arrived, arrived), 60);
  }

  async function label({ name, call, expect: was }, expect) {
    setLabelling((now) => new Map(now).set(name, expect));
    await command.run("cases.label", { name, expect, shown: `${call} ${was}` });
    setLabelling((now) => new Map([...now].filter((each) => each[0] !== name || each[1] !== expect)));
  }

  function run() {
    setSide("scores");
    command.run("cases.run", { engines, names: filtered ? names() : null });
  }

  function clearFilters() {
    setQuery("");
    setShow("All");
    setCell(null);
  }

  const tools = (
    <>
      <EngineSelect value={engines} onChange={setEngines} />
      <JobButton job="suite" kind="primary runs" off={!rows.length} onClick={run}>
        {filtered ? "Run these" : "Run suite"}
      </JobButton>
    </>
  );
  return (
    <>
      <Pane
        title={
          filtered
            ? `${rows.length.toLocaleString("en")} of ${count(all.length, "case")}`
            : count(all.length, "case")
        }
        tools={tools}
        flush
      >
        <div class="row filters">
          <Input
            label="Filter cases"
            type="search"
            placeholder="Filter by name, call or tag"
            value={query}
            onType={setQuery}
          />
          <Segments
            label="Show"
            value={show}
            options={Object.fromEntries(Object.keys(SHOW).map((each) => [each, each]))}
            onChange={setShow}
          />
          {cell && (
            <Button kind="quiet" label="Clear the matrix filter" onClick={() => setCell(null)}>
              {cell.replace(/^ /, "unlabelled ").replace(" ", " \u2192 ")} &times;
            </Button>
          )}
        </div>
        <PaidProgress name="suite" doing="Running the suite" />
        <Message error={command.error} />
        {all.length > 0 && !rows.length && (
          <p class="message">
            No case fits the filters.{" "}
            <button class="link" onClick={clearFilters}>
              Show all cases
            </button>
          </p>
        )}
        {all.length ? (
          <Grid {...{ rows, cursor, sort }} onSort={setSort} onCursor={moveCursor} onLabel={label} />
        ) : (
          <Empty title="There are no cases yet">
            <p>Save one from Request or from live traffic, or start with one for each tool.</p>
            <Button kind="primary" onClick={() => command.run("cases.draft")}>
              Draft cases from the catalog
            </Button>
          </Empty>
        )}
        <div class="footer" role="group" aria-label="Label the chosen case">
          {Object.entries(LABEL_KEYS).map(([key, expect]) => (
            <Button
              kind="quiet key"
              off={!here}
              label={expect ? `Expect ${expect}` : "Remove the label"}
              onClick={() => label(here, expect)}
            >
              <kbd>{key}</kbd> {expect || "unlabel"}
            </Button>
          ))}
          <span class="grow" />
          {open && filtered && rows.length > 0 && (
            <button
              class="link"
              onClick={async () =>
                (await command.run("cases.watch", { names: names().slice(0, 50) })).ok && open("prompt")
              }
            >
              Edit beside these
            </button>
          )}
        </div>
      </Pane>
      <Pane
        title="Results"
        tools={
          <Segments
            label="Results to show"
            value={side}
            options={{ scores: "Suite", trace: "This case" }}
            onChange={setSide}
          />
        }
      >
        {side === "scores" ? (
          <>
            {!state?.scores && (
              <p class="wb-muted">Run the suite for its scores. Click a cell to see its cases.</p>
            )}
            <Matrix rows={all} cell={cell} onCell={setCell} />
            {state?.covers != null && state.covers < all.length && (
              <p class="notice card caution">
                The scores below cover {state.covers.toLocaleString("en")} of the {count(all.length, "case")}.
              </p>
            )}
            <JobResult job="suite" result={state?.scores} />
            {state?.curves.length > 0 && (
              <>
                <h4>Threshold</h4>
                <Goal />
                {state.curves.map(([name, html], at) => (
                  <details key={name} open={!at}>
                    <summary>On the score {name}</summary>
                    <Result html={html} stale={!!state.scores.stale} />
                  </details>
                ))}
              </>
            )}
            {state?.scores && <Report />}
          </>
        ) : (
          <ChosenCase cursor={cursor} rows={all} open={open} />
        )}
      </Pane>
    </>
  );
}
