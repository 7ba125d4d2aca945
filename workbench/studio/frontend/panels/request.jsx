import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import {
  Button,
  Choice,
  Input,
  Message,
  Progress,
  Segments,
  Select,
  Text,
  count,
} from "../controls.jsx";
import { Editor } from "../editor/editor.jsx";
import { useKept, usePanelState, useStore } from "../store.js";
import { useCasesCommand } from "./prove_controls.jsx";
import { EditorPanes } from "./trace.jsx";

const TARGETS = { "tools/call": "Tool name", "prompts/get": "Prompt name", "resources/read": "Resource URI" };
const LIST = "tools/list";

export function RequestPanel() {
  const [state, store, command] = [usePanelState("request"), useStore(), useCasesCommand()];
  const [listing, setListing] = useState(false);
  useEffect(() => void store.call("trace.choose", { name: null }), []);
  if (!state) return null;
  const { method, namespace, tool, caller, roles } = state;
  const set = (key) => (value) => command.run("request.set", { key, value });
  const tools = [
    ...state.tools.map(([place, name]) => [
      JSON.stringify([place, name]),
      place === "default" ? name : `${name} (${place})`,
    ]),
    [LIST, "The list of tools, for a curator"],
  ];
  const wanted = method === "tools/call" ? JSON.stringify([namespace, tool]) : method;
  const picked = tools.some(([value]) => value === wanted);
  function pick(value) {
    if (value === LIST) set("method")(LIST);
    else if (value) command.run("request.pick", { namespace: JSON.parse(value)[0], tool: JSON.parse(value)[1] });
  }
  const callers = [
    ["", "Anonymous"],
    ...state.callers.map(([name, its]) => [name, its.length ? `${name} (${its.join(", ")})` : name]),
  ];
  const declared = !roles && callers.some(([name]) => name === caller);
  return (
    <EditorPanes
      title="Request"
      tools={
        <>
          {state.can_go_back && (
            <Button
              kind="quiet"
              title="Each unsaved request that a copied case replaced, in turn"
              onClick={() => command.run("request.go_back")}
            >
              Earlier request
            </Button>
          )}
          <Button kind="quiet" onClick={() => setListing(!listing)}>
            Tools from a server
          </Button>
        </>
      }
    >
      {(listing || state.live) && <LiveTools live={state.live} close={() => setListing(false)} />}
      <div class="scroll">
        <Message error={command.error} />
        {state.substituted && (
          <p class="notice card caution">
            This began as a copy of {state.substituted} with substitutes for its secrets, so it may be decided
            otherwise.
          </p>
        )}
        <div class="form">
          <Choice
            label="Tool"
            wide={!state.callers.length}
            value={picked ? wanted : ""}
            options={picked ? tools : [["", "As given below"], ...tools]}
            onChange={pick}
          />
          {state.callers.length > 0 && (
            <Choice
              label="Caller"
              value={declared ? caller : " "}
              options={declared ? callers : [[" ", "As given below"], ...callers]}
              onChange={(name) => name !== " " && command.run("request.pick_caller", { name })}
            />
          )}
          {state.description && <small class="wide">{state.description}</small>}
        </div>
        <Section
          title="Another name, method, namespace, time or caller"
          needed={!picked || state.time || !declared || (method === LIST && namespace !== "default")}
        >
          <div class="form">
            <Choice label="Method" value={method} options={state.methods} onChange={set("method")} />
            <Text label="Namespace" value={namespace} onType={set("namespace")} />
            {TARGETS[method] && <Text label={TARGETS[method]} wide value={tool} onType={set("tool")} />}
            <Text
              label="Time"
              hint="Such as 2027-01-31 14:30, in UTC. Empty is now"
              wide
              value={state.time}
              onType={set("time")}
            />
            <Text
              label="Caller's name"
              hint="From workbench.toml, or a token's subject"
              value={caller}
              onType={set("caller")}
            />
            <Text label="Roles of its token" hint="With commas between" value={roles} onType={set("roles")} />
          </div>
        </Section>
        {(method === "tools/call" || method === "prompts/get") && (
          <Arguments state={state} run={command.run} />
        )}
        <History history={state.history} run={command.run} />
        {method === LIST && <ExpectedList state={state} run={command.run} />}
        <Section
          title="Before and after: marks, an approval, earlier calls or a result"
          needed={state.circumstances}
        >
          <Input
            label="Before and after"
            multiline
            value={state.circumstances}
            placeholder={"marks: [untrusted]\napproval: approved\nresult: What the server sends back"}
            onType={set("circumstances")}
          />
        </Section>
        <Section title="Script the engine's reply" needed={state.reply}>
          <Input
            label="Scripted reply"
            multiline
            value={state.reply}
            placeholder='{"level": "red", "reason": "..."}'
            onType={set("reply")}
          />
        </Section>
      </div>
      <Save state={state} set={set} />
    </EditorPanes>
  );
}

/** It opens when it holds something, and only the person closes it: they may be typing there. */
function Section({ title, needed, children }) {
  const element = useRef(null);
  useLayoutEffect(() => void (element.current.open ||= !!needed), [!!needed]);
  return (
    <details ref={element}>
      <summary>{title}</summary>
      {children}
    </details>
  );
}

const FATES = { include: "Keep", "": "Either", exclude: "Leave out" };
const MOST_LISTED = 60;

/** What a curator's list must hold. A tool that the case names is listed even if the catalog lacks it. */
function ExpectedList({ state, run }) {
  const [query, setQuery] = useKept("request.tools", "");
  const { include = [], exclude = [] } = state.lists;
  const fate = (name) => (include.includes(name) ? "include" : exclude.includes(name) ? "exclude" : "");
  const all = [...new Set([...state.tools.map(([, name]) => name), ...include, ...exclude])];
  const found = all.filter((name) => name.toLowerCase().includes(query.trim().toLowerCase()));
  const shown = found.filter((name, at) => at < MOST_LISTED || fate(name));
  return (
    <div class="expected-list">
      <div class="heading">
        <h4>
          What the list must hold
          <span class="wb-muted">
            {include.length} to keep, {exclude.length} to leave out
          </span>
        </h4>
      </div>
      {(all.length > 8 || query) && (
        <div class="row">
          <Input label="Filter tools" type="search" placeholder="Filter tools" value={query} onType={setQuery} />
        </div>
      )}
      {shown.map((name) => (
        <div class="row" key={name}>
          <span class="clip grow" title={name}>
            {name}
          </span>
          <Segments
            label={`Expected of ${name}`}
            value={fate(name)}
            options={FATES}
            onChange={(to) => run("request.set_list", { tool: name, to })}
          />
        </div>
      ))}
      {shown.length < found.length && (
        <p class="wb-muted">Filter to find the other {count(found.length - shown.length, "tool")}.</p>
      )}
      {!all.length && <p class="wb-muted">No tool is known yet. Press Tools from a server.</p>}
    </div>
  );
}

function Arguments({ state, run }) {
  const [chosen, setView] = useKept("request.arguments", "form");
  const view = state.document.saved ? chosen : "json"; // An unfinished edit must stay in sight.
  return (
    <>
      <div class="heading">
        <h4>Arguments</h4>
        <Segments
          label="Edit the arguments as"
          value={view}
          options={{ form: "Form", json: "JSON" }}
          onChange={setView}
        />
      </div>
      {view === "json" ? (
        <div class="boxed">
          <Editor doc={state.document} label="Arguments as JSON" status="Valid" />
        </div>
      ) : (
        <div class="form">
          {state.fields.map(({ key, kind, required, description, options, text }) => {
            const about = {
              label: key,
              wide: true,
              value: text,
              hint: [description, kind !== "string" && kind, !required && "optional"]
                .filter(Boolean)
                .join(" \u00b7 "),
            };
            const change = (text) => run("request.set_argument", { key, text });
            return options.length ? (
              <Choice
                key={state.tool + key}
                {...about}
                options={[["", "(left out)"], ...options]}
                onChange={change}
              />
            ) : (
              <Text key={state.tool + key} {...about} multiline onType={change} />
            );
          })}
          {!state.fields.length && (
            <small class="wide">No argument is declared. You can add any as JSON.</small>
          )}
        </div>
      )}
      {state.misfit && (
        <p class="wb-muted">It misses the tool's schema, and is judged anyway: {state.misfit}</p>
      )}
    </>
  );
}

function History({ history, run }) {
  const change = (position, message) => run("request.set_message", { position, message });
  const role = history.at(-1)?.role === "user" ? "assistant" : "user";
  return (
    <>
      <div class="heading">
        <h4>Conversation so far</h4>
        <Button kind="quiet" onClick={() => change(history.length, { role, content: "" })}>
          Add a message
        </Button>
      </div>
      {history.map((message, at) => (
        <div class="row turn" key={at}>
          <Select
            label={`Role of message ${at + 1}`}
            value={message.role}
            options={["user", "assistant", "system", "tool"]}
            onChange={(role) => change(at, { role })}
          />
          <Input
            label={`Message ${at + 1}`}
            multiline
            value={message.content}
            onType={(content) => change(at, { content })}
          />
          <Button kind="quiet" label={`Remove message ${at + 1}`} onClick={() => change(at, null)}>
            &times;
          </Button>
        </div>
      ))}
    </>
  );
}

/** What it says of a saved case comes from the files, so it ends when that case does. */
function Save({ state, set }) {
  const [command, store] = [useCasesCommand(), useStore()];
  const [tried, setTried] = useState(null); // An error is about the form as it was then.
  const press = (name, values) => () =>
    command.run(name, values).then(() => setTried(store.panelState("request")));
  const { known, problem } = state;
  const hasLists = state.method === LIST && Object.keys(state.lists).length > 0;
  const isNew = known && command.value === known.name;
  const label = !hasLists && (
    <Select
      label="Expected outcome"
      value={state.expect}
      options={[["", "unlabelled"], ...state.expectations.map((each) => [each, `expect ${each}`])]}
      onChange={set("expect")}
    />
  );
  return (
    <div class="bottom">
      <Message error={problem ?? (tried === state && command.error)}>
        {known && `${isNew ? "Saved as" : "This call is"} the case ${known.name}, which ${known.has}.`}
      </Message>
      {known ? (
        <div class="row">
          {label}
          <Button
            key="relabel"
            off={!known.differs}
            onClick={press("request.relabel", { name: known.name })}
          >
            {hasLists ? "Change that case's lists" : "Change that case's label"}
          </Button>
        </div>
      ) : (
        <div class="row">
          <Input label="Case name" placeholder="Case name" value={state.name} onType={set("name")} />
          {label}
          <Button key="save" off={!!problem} onClick={press("request.save")}>
            Save as case
          </Button>
        </div>
      )}
    </div>
  );
}

function LiveTools({ live, close }) {
  const command = useCasesCommand();
  const [url, setUrl] = useState("");
  const finish = async (save) => (await command.run("request.close_live", { save })).ok && close();
  return (
    <div class="notice">
      <div class="row">
        <Input
          label="MCP server URL"
          placeholder="A URL, or empty for the project's servers"
          value={url}
          onType={setUrl}
        />
        <Button onClick={() => command.run("request.discover", { url })}>List tools</Button>
      </div>
      <Progress name="discover" doing="Asking the server" cancellable={false} />
      <Message error={command.error} />
      {live && (
        <div class="row">
          <Button onClick={() => finish(true)}>Save as tools.json</Button>
          <Button kind="quiet" onClick={() => finish(false)}>
            Back to the catalog
          </Button>
        </div>
      )}
    </div>
  );
}
