const ORDER = [
  "allow",
  "pass",
  "warn",
  "filter",
  "list",
  "block",
  "denied",
  "ask",
  "rewrite",
  "withheld",
  "stopped",
  "stopped_or_asked",
  "closed",
  "unmatched",
  "malformed",
  "failed",
  "undetermined",
  "steps",
  "finished",
  "unfinished",
  "refused",
  "asked",
  "reached",
  "undecided",
  "",
];

/** Expected against got. It fills in as results come, and each cell filters the grid. */
export function Matrix({ rows, cell, onCell }) {
  const cells = new Map();
  let judged = 0;
  for (const { expect, outcome, verdict, current } of rows) {
    if (!outcome) continue;
    const key = `${expect} ${outcome}`;
    if (!cells.has(key)) cells.set(key, { expect, outcome, verdict, total: 0 });
    const tally = cells.get(key);
    tally.total++;
    judged++;
    tally.stale ||= !current;
    if (verdict === "failed" || (verdict === "error" && tally.verdict !== "failed")) tally.verdict = verdict;
  }
  if (!cells.size) return null;
  const axis = (key) =>
    [...new Set([...cells.values()].map((each) => each[key]))].sort(
      (a, b) => ORDER.indexOf(a) - ORDER.indexOf(b),
    );
  const outcomes = axis("outcome");
  return (
    <table class="matrix" aria-label="Confusion matrix">
      {judged < rows.length && (
        <caption>
          Of the {judged.toLocaleString("en")} that {judged === 1 ? "has" : "have"} been judged so far
        </caption>
      )}
      <tr>
        <th>expected &darr; got &rarr;</th>
        {outcomes.map((outcome) => (
          <th scope="col">{outcome}</th>
        ))}
      </tr>
      {axis("expect").map((expect) => (
        <tr>
          <th scope="row">{expect || "unlabelled"}</th>
          {outcomes.map((outcome) => {
            const key = `${expect} ${outcome}`;
            const tally = cells.get(key);
            return (
              <td>
                {tally && (
                  <button
                    class={`verdict-${tally.verdict} ${tally.stale ? "stale" : ""}`}
                    aria-pressed={key === cell}
                    onClick={() => onCell(key === cell ? null : key)}
                    aria-label={`Expected ${expect || "nothing"}, got ${outcome}: ${tally.total}`}
                  >
                    {tally.total.toLocaleString("en")}
                  </button>
                )}
              </td>
            );
          })}
        </tr>
      ))}
    </table>
  );
}
