import {
  Button,
  Choice,
  Empty,
  Field,
  Input,
  JobButton,
  JobResult,
  Message,
  NoEvaluator,
  Pane,
  Result,
  Select,
  useCommand,
} from "../controls.jsx";
import { useJob, useKept, usePanelState } from "../store.js";
import { Goal, PaidProgress, useTypedGoal } from "./prove_controls.jsx";
import { Versions } from "./versions.jsx";

const UNITS = [["calls", "calls"], ["tokens", "tokens"], ["money", "dollars"]];
const BUDGETS = { calls: "400", tokens: "200000", money: "1" };

export function TunePanel() {
  const [state, command, busy] = [usePanelState("tune"), useCommand(), useJob("tune")?.busy];
  const [unit, setUnit] = useKept("tune.unit", "calls");
  // One for each unit, so that 400 calls never become 400 dollars.
  const [budgets, setBudgets] = useKept("tune.budgets", BUDGETS);
  const [wanted, setReflector] = useKept("tune.reflector", "");
  const [test, setTest] = useKept("tune.test", true);
  const [goal] = useTypedGoal();
  if (!state) return <NoEvaluator title="Tune" />;
  const name = state.evaluator;
  if (!state.has_prompt) {
    return (
      <Pane title="Tune">
        <Empty title={`${name} has no prompt`}>
          <p>Only an evaluator that asks a language model has a prompt to tune.</p>
        </Empty>
      </Pane>
    );
  }
  const reflector = state.reflectors.includes(wanted) ? wanted : "";
  const run = () => command.run("tune.run", { name, budget: budgets[unit], unit, reflector, test, goal });
  const tools = (
    <>
      {(state.can_adopt || state.is_adopted) && (
        <Button off={busy || !state.can_adopt} onClick={() => command.run("tune.adopt", { name })}>
          {state.is_reliable ? "Adopt" : "Adopt anyway"}
        </Button>
      )}
      <JobButton job="tune" kind="primary runs" onClick={run}>
        Tune
      </JobButton>
    </>
  );
  return (
    <>
      <Pane title="Tune the prompt" tools={tools}>
        <div class="tuning">
          <Goal />
          <div class="form">
            <Field label="Budget">
              {(id) => (
                <div class="row">
                  <Input
                    id={id}
                    key={unit}
                    value={budgets[unit]}
                    onType={(text) => setBudgets({ ...budgets, [unit]: text })}
                  />
                  <Select label="Unit of the budget" value={unit} options={UNITS} onChange={setUnit} />
                </div>
              )}
            </Field>
            <Choice
              label="Model that rewrites it"
              value={reflector}
              options={[["", "None: only add examples"], ...state.reflectors]}
              onChange={setReflector}
            />
          </div>
          <label class="tick">
            <input type="checkbox" checked={test} onChange={(event) => setTest(event.currentTarget.checked)} />
            Measure the gain on the test split, which is then no longer unseen
          </label>
        </div>
        <Message error={command.error} />
        <PaidProgress name="tune" doing="Tuning" />
        {state.is_adopted ? (
          <>
            <p class="notice card" role="status">
              The tuned prompt is now that of {name}. History has the earlier one. Below is the run that found
              it.
            </p>
            <Result html={state.result.html} stale />
          </>
        ) : (
          <JobResult job="tune" result={state.result}>
            {!busy && (
              <Empty title="Can the prompt do better?">
                <p>
                  Tuning learns from some of your labelled cases, and measures the gain on others. The prompt
                  stays as it is until you press Adopt.
                </p>
              </Empty>
            )}
          </JobResult>
        )}
      </Pane>
      <Versions />
    </>
  );
}
