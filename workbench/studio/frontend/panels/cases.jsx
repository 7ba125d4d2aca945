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
  Progress,
  Segments,
  count,
  useCommand,
} from "../controls.jsx";
import { usePanelState, useStore } from "../store.js";
import { Grid, LABEL_KEYS } from "./grid.jsx";
import { Matrix } from "./matrix.jsx";
import { Chosen } from "./trace.jsx";

const SHOW = {
  All: () => true,
  Failing: (row) => row.verdict === "failed" || row.verdict === "error",
  Unlabelled: (row) => !row.expect,
};
const WORST_FIRST = ["failed", "error", "unlabelled", "passed", ""];
const collator = new Intl.Collator(undefined, { numeric: true });

/** The two panel states as one list, with the labels that are still on their way to the file. */
function useRows(labelling) {
  const [described, marks] = [usePanelState("rows"), usePanelState("marks")];
  const unmarked = useMemo(
    () =>
      (described ?? []).map(([name, tool, args, tags]) => ({
        name,
        tool,
        args,
        tags,
        words: `${name} ${tool} ${args} ${tags}`.toLowerCase(),
      })),
    [described],
  );
  return useMemo(
    () =>
      unmarked.map(({ name, tool, args, tags, words }, at) => {
        const [expect = "", outcome = "", verdict = "", current] = marks?.kinds[marks.rows[at]] ?? [];
        return {
          name,
          tool,
          args,
          tags,
          words,
          outcome,
          verdict,
          current,
          expect: labelling.get(name) ?? expect,
        };
      }),
    [unmarked, marks, labelling],
  );
}

function arrange(all, query, show, cell, sort) {
  const words = query.toLowerCase().split(/\s+/);
  const rows = all.filter(
    (row) =>
      SHOW[show](row) &&
      (!cell || cell === `${row.expect} ${row.outcome}`) &&
      words.every((word) => row.words.includes(word)),
  );
  if (!sort) return rows;
  const order =
    sort.key === "verdict" ? (a, b) => WORST_FIRST.indexOf(a) - WORST_FIRST.indexOf(b) : collator.compare;
  return rows.sort((a, b) => (sort.up ? 1 : -1) * order(a[sort.key], b[sort.key]));
}

export function CasesPanel({ open }) {
  const [state, trace] = [usePanelState("cases"), usePanelState("trace")];
  const [store, command] = [useStore(), useCommand()];
  const [query, setQuery] = useState("");
  const [show, setShow] = useState("All");
  const [cell, setCell] = useState(null);
  const [sort, setSort] = useState(null);
  const [engines, setEngines] = useState("record");
  const [side, setSide] = useState("scores");
  const [cursor, setCursor] = useState(trace?.chosen ?? trace?.cases[1]?.name);
  const [labelling, setLabelling] = useState(new Map());
  const choosing = useRef(0);
  const all = useRows(labelling);
  const rows = useMemo(() => arrange(all, query, show, cell, sort), [all, query, show, cell, sort]);
  const names = () => rows.map((row) => row.name);
  const filtered = rows.length < all.length;

  function moveCursor(name) {
    setCursor(name);
    setSide("trace");
    clearTimeout(choosing.current);
    choosing.current = setTimeout(() => store.call("trace.choose", { name }), 60);
  }

  async function label(name, expect) {
    setLabelling((now) => new Map(now).set(name, expect));
    await command.run("cases.label", { name, expect });
    setLabelling((now) => new Map([...now].filter((each) => each[0] !== name || each[1] !== expect)));
  }

  function run() {
    setSide("scores");
    command.run("cases.run", { engines, names: filtered ? names() : null });
  }

  const then = (tab) => (outcome) => outcome.ok && open?.(tab);
  const tools = (
    <>
      <EngineSelect value={engines} onChange={setEngines} />
      <JobButton job="suite" kind="primary runs" off={!rows.length} onClick={run}>
        {filtered ? "Run these" : "Run suite"}
      </JobButton>
    </>
  );
  const here = rows.some((row) => row.name === cursor);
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
              {cell.replace(" ", " \u2192 ")} &times;
            </Button>
          )}
        </div>
        <Progress name="suite" doing="Running the suite" />
        <Message error={command.error}>
          {typeof command.value === "string" && `Removed. A copy is kept in ${command.value}`}
        </Message>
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
              onClick={() => label(cursor, expect)}
            >
              <kbd>{key}</kbd> {expect || "unlabel"}
            </Button>
          ))}
          <span class="grow" />
          {open && filtered && rows.length > 0 && (
            <button
              class="link"
              onClick={() => command.run("cases.watch", { names: names().slice(0, 50) }).then(then("prompt"))}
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
            <JobResult job="suite" result={state?.scores} />
          </>
        ) : (
          <>
            {trace?.why && <p class="wb-bad">{trace.why}</p>}
            {trace?.unproven && <p class="wb-warn">Unproven. {trace.unproven}</p>}
            <Chosen />
            <div class="row last">
              {open && (
                <Button
                  off={!here}
                  onClick={() => command.run("request.load", { name: cursor }).then(then("request"))}
                >
                  Copy to Request
                </Button>
              )}
              <Button
                kind="quiet danger"
                off={!here}
                onClick={() => command.run("cases.remove", { name: cursor })}
              >
                Remove case
              </Button>
            </div>
          </>
        )}
      </Pane>
    </>
  );
}
