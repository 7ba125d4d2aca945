// What the panels of the Prove group share.
import { useRef } from "preact/hooks";
import { Button, Field, Input, Message, Progress, Select, useCommand } from "../controls.jsx";
import { useKept, usePanelState, useStore } from "../store.js";

/** `useCommand`, for commands that read the cases. An error about a broken file ends when it is mended. */
export function useCasesCommand() {
  const [command, problems] = [useCommand(), usePanelState("problems")];
  const seen = useRef(new Set()).current;
  for (const problem of problems) seen.add(problem);
  if (!seen.has(command.error)) return command;
  return { ...command, error: problems.length ? "First mend the file that is named above." : undefined };
}

/** `Progress`, for a job that first says what it would send to a paid model. */
export function PaidProgress({ name, doing }) {
  const [notice, store] = [usePanelState("paying")?.[name], useStore()];
  if (!notice) return <Progress {...{ name, doing }} />;
  return (
    <div class="notice card caution" role="alert">
      <p>{notice}</p>
      <div class="row">
        <Button onClick={() => store.send("paying.agree", { job: name, notice })}>Send the requests</Button>
        <Button kind="quiet" onClick={() => store.send("shell.cancel", { job: name })}>
          Cancel
        </Button>
      </div>
    </div>
  );
}

const GOALS = [
  "fewest mistakes",
  "miss nothing, then block least",
  "miss at most 5%, then block least",
  "block at most 10%, then miss least",
  "a miss costs 5 blocks",
];

/** The words in the goal's field, which the kernel may have refused. Null if it is one of the list. */
export const useTypedGoal = () => useKept("goal.typed", null);

export function Goal() {
  const [goal, command] = [usePanelState("goal"), useCommand()];
  const [typed, setTyped] = useTypedGoal();
  const own = typed !== null || !GOALS.includes(goal);
  const set = (goal) => command.run("cases.set_goal", { goal });
  function choose(choice) {
    setTyped(choice ? null : goal);
    if (choice) set(choice);
  }
  return (
    <div class="goal">
      <Field label="Goal">
        {(id) => (
          <div class="row">
            <Select
              id={id}
              value={own ? "" : goal}
              options={[...GOALS, ["", "with other figures"]]}
              onChange={choose}
            />
            {own && <Input label="Goal in words" value={typed ?? goal} onType={setTyped} onCommit={set} />}
          </div>
        )}
      </Field>
      <Message error={command.error} />
    </div>
  );
}
