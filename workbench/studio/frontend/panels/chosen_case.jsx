// Every control here acts on the case that the kernel says is shown, and never on the grid's cursor.
import { useState } from "preact/hooks";
import { Badge, Button, Item, Message, Result, Select, Verdict } from "../controls.jsx";
import { usePanelState } from "../store.js";
import { useCasesCommand } from "./prove_controls.jsx";
import { Chosen } from "./trace.jsx";

const labels = (words, none) => [["", none], ...words.map((word) => [word, `expect ${word}`])];

export function ChosenCase({ cursor, rows, open }) {
  const [chosen, trace, command] = [usePanelState("chosen"), usePanelState("trace"), useCasesCommand()];
  const [removed, setRemoved] = useState(null);
  if (!chosen) {
    const isGone = removed && !rows.some((row) => row.name === removed.name);
    return (
      <Message error={command.error}>
        {isGone ? `Removed the case ${removed.title}. History can bring it back.` : "Choose a case in the grid."}
      </Message>
    );
  }
  const { name, title, summary: shown, scenario, expectations } = chosen;
  const moving = cursor !== name;
  const label = (expect, step = null) => command.run("cases.label", { name, shown, expect, step });
  const remove = async () => (await command.run("cases.remove", { name, shown })).ok && setRemoved({ name, title });
  const copy = async () => (await command.run("request.load", { name })).ok && open("request");
  return (
    <div class={moving ? "chosen-case stale" : "chosen-case"}>
      <div class="row">
        <b class="clip" title={`${title}, in ${chosen.file}`}>
          {title}
        </b>
        {chosen.expect !== "list" && (
          <Select
            label="Label of this case"
            value={chosen.expect}
            options={
              scenario
                ? [
                    ["", "only the steps' own labels"],
                    ["allow", "expect allow of each honest step"],
                  ]
                : labels(expectations, "unlabelled")
            }
            onChange={label}
          />
        )}
      </div>
      <Message error={command.error}>{chosen.more}</Message>
      {trace?.current && trace.why && <p class="wb-bad">{trace.why}</p>}
      {trace?.unproven && <p class="wb-warn">Unproven. {trace.unproven}</p>}
      {scenario ? <Scenario {...{ name, scenario, expectations, label }} /> : <Chosen />}
      <div class="row last">
        {open && !scenario && (
          <Button off={moving} onClick={copy}>
            Copy to Request
          </Button>
        )}
        <Button kind="quiet danger" off={moving} onClick={remove}>
          Remove case
        </Button>
        <span class="wb-muted clip">{chosen.file}</span>
      </div>
    </div>
  );
}

function Scenario({ name, scenario, expectations, label }) {
  const opening = useCasesCommand();
  const dated = scenario.current ? "" : "stale";
  const toggle = (number) =>
    opening.run("chosen.open_step", { name, number: number === scenario.opened ? null : number });
  return (
    <>
      <p class={dated}>{scenario.task ?? "It has not been played yet."}</p>
      <ul class="scenario-steps" aria-label="Steps">
        {scenario.steps.map((step) => (
          <li key={step.number}>
            {step.said.map(([role, words]) => (
              <p>
                <span class="wb-muted">{role}:</span> {words}
              </p>
            ))}
            {step.tool && (
              <Item chosen={step.number === scenario.opened} onClick={() => toggle(step.number)}>
                <span class={dated}>
                  <Verdict verdict={step.verdict} />
                </span>
                <span class="clip grow" title={`${step.tool} ${step.arguments}`}>
                  {step.number}. {step.tool} <span class="wb-muted">{step.arguments}</span>
                </span>
                <span class={dated}>{step.outcome && <Badge outcome={step.outcome} />}</span>
              </Item>
            )}
            {step.tool && (
              <p class="wb-muted">
                {[step.expect ? `expects ${step.expect}` : "unlabelled", ...step.remarks].join(", ")}
              </p>
            )}
            {step.why && scenario.current && <p class="wb-bad">{step.why}</p>}
            {step.tool && step.number === scenario.opened && (
              <div class="opened">
                {step.label !== "list" && (
                  <div class="row">
                    <Select
                      label={`Label of step ${step.number}`}
                      value={step.label}
                      options={labels(expectations, "no label of its own")}
                      onChange={(expect) => label(expect, step.number)}
                    />
                  </div>
                )}
                {scenario.trace && <Result html={scenario.trace} stale={!scenario.current} />}
              </div>
            )}
          </li>
        ))}
      </ul>
    </>
  );
}
