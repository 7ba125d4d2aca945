import { useRef, useState } from "preact/hooks";
import { Button, Choice, Message, Pane, count, useCommand } from "../../controls.jsx";
import { useKept, usePanelState } from "../../store.js";
import { AddForm, WhileRunning, useGateway, useReply, useSettled } from "./parts.jsx";

const UNDEPLOYED = { added: "not deployed", changed: "change not deployed", removed: "in force until Deploy" };

export function AgentsPanel({ open }) {
  const [setUp, { state, url, model_server }] = [usePanelState("connect"), useGateway()];
  return (
    <>
      <Pane title="Connect an agent">
        <WhileRunning open={open}>{setUp && <Connect {...{ setUp, url, model_server }} />}</WhileRunning>
      </Pane>
      {state !== "unknown" && (
        <Pane title="Callers">
          <Callers />
          {state === "running" && <Marks />}
        </Pane>
      )}
    </>
  );
}

function Connect({ setUp, url, model_server }) {
  const [chosen, choose] = useKept("agents.chosen", {});
  const declared = usePanelState("callers") ?? [];
  const callers = declared.filter((each) => each.state !== "removed" && !each.name.includes(":")).map((each) => each.name);
  const among = (options, value) => (options.includes(value) ? value : (options[0] ?? null));
  const asked = {
    agent: chosen.agent ?? "",
    caller: among(callers, chosen.caller),
    namespace: among(setUp.namespaces, chosen.namespace),
    model: chosen.model ?? true,
  };
  const choice = (key, label, options) => (
    <Choice
      label={label}
      value={asked[key]}
      options={options}
      onChange={(value) => choose({ ...chosen, [key]: value })}
    />
  );
  return (
    <>
      {declared.some((each) => each.state) && (
        <p class="notice caution card">The callers have changed. Press Deploy under Gateway before you use this.</p>
      )}
      <div class="form three connect">
        {choice("agent", "Agent", [["", "Any MCP client"], ...setUp.agents])}
        {asked.agent && callers.length > 0 && choice("caller", "Caller", callers)}
        {asked.agent && setUp.namespaces.length > 1 && choice("namespace", "Namespace", setUp.namespaces)}
        {asked.agent && setUp.is_local && (
          <label class="tick wide">
            <input type="checkbox" checked={asked.model} onChange={() => choose({ ...chosen, model: !asked.model })} />
            Pass its model's traffic through the gateway, to {model_server}
          </label>
        )}
      </div>
      {asked.agent ? (
        <Recipe key={JSON.stringify([asked, url])} asked={asked} canInstall={setUp.is_local} />
      ) : (
        <Step heading="Client configuration" text={setUp.config} />
      )}
    </>
  );
}

function Recipe({ asked, canInstall }) {
  const [recipe, install] = [useReply("agents.recipe", asked), useCommand()];
  if (!recipe.value) return <Message error={recipe.error} />;
  const { tried, notes, steps } = recipe.value;
  return (
    <div class="recipe">
      {notes.map((note, index) => (
        <p class={index || tried ? "wb-muted" : "wb-warn"}>{note}</p>
      ))}
      {steps.map((step) => (
        <Step {...step} />
      ))}
      {canInstall && <Button onClick={() => install.run("agents.install", asked)}>Write these files</Button>}
      <Message error={install.error}>{install.value?.join("\n")}</Message>
    </div>
  );
}

function Step({ heading, text }) {
  const [copied, setCopied] = useState(null);
  const block = useRef();
  async function copy() {
    getSelection().selectAllChildren(block.current);
    // Without HTTPS or localhost there is no clipboard, and the selection is left to copy by hand.
    await navigator.clipboard?.writeText(text).then(() => setCopied(text));
  }
  return (
    <>
      <div class="row step">
        <span class="grow">{heading}</span>
        <Button kind="quiet" onClick={copy}>
          {copied === text ? "Copied" : "Copy"}
        </Button>
      </div>
      <pre ref={block} aria-label={heading}>
        {text}
      </pre>
    </>
  );
}

function Callers() {
  const [callers, { are_files_read }] = [usePanelState("callers") ?? [], useGateway()];
  const command = useCommand(callers);
  const settled = useSettled([callers.map((each) => each.name).join()]);
  return (
    <>
      <ul class="ruled" aria-label="Callers">
        {callers.map(({ name, roles, namespaces, state }) => (
          <li key={name} class="row">
            <b class="clip">{name}</b>
            <span class="grow wb-muted">
              {name.includes(":") ? "roles from its token" : roles.join(", ") || "no roles"}
              {namespaces && `; only in ${namespaces.join(", ") || "no namespace"}`}
            </span>
            {state && <span class="wb-badge wb-warn">{UNDEPLOYED[state]}</span>}
            {state !== "removed" && !name.includes(":") && (
              <Button
                kind="quiet danger"
                off={!settled}
                label={`Remove ${name}`}
                onClick={() => command.run("agents.remove_caller", { name })}
              >
                Remove
              </Button>
            )}
          </li>
        ))}
      </ul>
      <Message error={command.error}>
        {!are_files_read
          ? "Those in the files are listed once the files are mended."
          : callers.every((each) => each.state === "removed") &&
            "The files declare none. With none, every client on this machine is let in, as the one anonymous caller."}
      </Message>
      <AddForm command="agents.add_caller" title="Add a caller" submit="Add">
        {(field) => [
          field("name", "Name", { required: true }),
          field("key_variable", "Variable that holds its key", { required: true, placeholder: "ANA_KEY" }),
          field("roles", "Roles", { placeholder: "None" }),
          field("namespaces", "Namespaces", { placeholder: "All" }),
          <small class="wide">Once a caller is deployed, a client without a key is refused.</small>,
        ]}
      </AddForm>
    </>
  );
}

function Marks() {
  const { shown = [], total = 0 } = usePanelState("marked") ?? {};
  const command = useCommand(shown);
  const settled = useSettled([shown.map((each) => each.holder).join()]);
  if (!total) return null;
  return (
    <>
      <h4>Marks</h4>
      <Message error={command.error} />
      <ul class="ruled" aria-label="Marks">
        {shown.map(({ caller, holder, title, marks }) => (
          <li key={`${caller} ${holder}`} class="row">
            <span class="grow">
              <b>{marks.join(", ")}</b>{" "}
              <span class="wb-muted">
                on {title}
                {caller && ` of ${caller}`}
              </span>
            </span>
            <Button
              kind="quiet danger"
              off={!settled}
              label={`Clear the marks of ${title}`}
              onClick={() => command.run("agents.clear_marks", { caller, holder })}
            >
              Clear
            </Button>
          </li>
        ))}
        {total > shown.length && <li class="wb-muted">{count(total - shown.length, "further holder")} not shown</li>}
      </ul>
    </>
  );
}
