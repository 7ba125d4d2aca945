import { useRef, useState } from "preact/hooks";
import { Segments, Select, ignoreSecondClick } from "./controls.jsx";
import { GROUPS } from "./groups/index.js";
import { useHistory } from "./history.jsx";
import { TracePanel } from "./panels/trace.jsx";
import { usePanelState, useSilence, useStore } from "./store.js";

const PANELS = Object.assign({ trace: TracePanel }, ...GROUPS.map((group) => group.tabs));
const SIGNS = GROUPS.flatMap((group) => group.signs);

export function App({ model }) {
  const store = useStore();
  const [shell, evaluators, problems] = [usePanelState("shell"), usePanelState("editing"), usePanelState("problems")];
  const [tab, setTab] = useState(model.get("tab"));
  const alone = model.get("alone");
  const [silent, history] = [useSilence(), useHistory()];

  function open(name) {
    setTab(name);
    model.set("tab", name);
    model.save_changes();
  }

  function onKeyDown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.currentTarget.querySelector(".button.runs")?.click();
    }
  }

  const Panel = PANELS[tab];
  return (
    <div
      class={store.gone || problems.length ? "wb studio unsure" : "wb studio"}
      tabIndex={-1}
      style={{ "--height": `${model.get("height")}px` }}
      onKeyDown={onKeyDown}
      onClickCapture={ignoreSecondClick}
    >
      <header class="top">
        <b class="clip">{shell.project}</b>
        {evaluators?.chosen && (
          <>
            <span class="wb-muted" aria-hidden="true">
              /
            </span>
            <Select
              label="Evaluator being edited"
              value={evaluators.chosen}
              options={evaluators.names}
              onChange={(name) => store.call("shell.choose", { name })}
            />
          </>
        )}
        <div class="signs">
          {store.gone ? (
            <span class="wb-warn">No kernel</span>
          ) : (
            SIGNS.map((Sign) => <Sign open={alone ? null : open} />)
          )}
        </div>
      </header>
      <nav aria-label="Studio">
        {!alone && <Navigation {...{ tab, open }} />}
        {history.buttons}
      </nav>
      {history.drawer}
      {silent && (
        <p class="notice caution" role="alert">
          {store.gone
            ? "The kernel has stopped or restarted, so nothing here is up to date. Run this cell again."
            : "The kernel is busy, and has not answered yet."}{" "}
          What you type is kept in this browser.
        </p>
      )}
      {problems.length > 0 && (
        <div class="notice broken" role="alert">
          <b>A project file needs mending. The Studio carries on as soon as you save it.</b>
          <pre>{problems.join("\n")}</pre>
        </div>
      )}
      <main class="panes" role={alone ? "group" : "tabpanel"} aria-label={`${tab} panel`}>
        <Panel open={alone ? null : open} />
      </main>
    </div>
  );
}

/** A group opens on the tab that it was left on. */
function Navigation({ tab, open }) {
  const group = GROUPS.find((each) => tab in each.tabs);
  const left = useRef(Object.fromEntries(GROUPS.map((each) => [each.title, Object.keys(each.tabs)[0]])));
  left.current[group.title] = tab;
  return (
    <>
      <Segments
        label="What you are doing"
        value={group.title}
        options={Object.fromEntries(GROUPS.map((each) => [each.title, each.title]))}
        onChange={(title) => open(left.current[title])}
      />
      <Tabs tabs={Object.keys(group.tabs)} {...{ tab, open }} />
    </>
  );
}

function Tabs({ tabs, tab, open }) {
  function onKeyDown(event) {
    const at = tabs.indexOf(tab);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    open(tabs.at(to));
    [...event.currentTarget.children].at(to).focus();
  }
  return (
    <div class="tabs" role="tablist" aria-label="Panels" onKeyDown={onKeyDown}>
      {tabs.map((name) => (
        <button
          role="tab"
          aria-selected={name === tab}
          tabIndex={name === tab ? 0 : -1}
          onClick={() => open(name)}
        >
          {name[0].toUpperCase() + name.slice(1)}
        </button>
      ))}
    </div>
  );
}
