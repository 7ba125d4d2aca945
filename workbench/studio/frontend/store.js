// The browser's end of the link: the views come in as traits, and commands go out as messages.
import { createContext } from "preact";
import { useContext, useLayoutEffect, useReducer } from "preact/hooks";
import { Session } from "./editor/session.js";

const SILENT_MS = 6000;
const LOST = ["restarting", "autorestarting", "terminating", "dead"];
const GONE = "The kernel is gone. Run this cell again: what you typed is kept in this browser.";

export class Store {
  #link;
  #parsed = new Map();
  #pending = new Map();
  #sessions = new Map();
  #prefix = Math.random().toString(36).slice(2); // Answers reach every browser tab.
  #sent = 0;
  #timer;

  constructor(link) {
    this.#link = link;
    this.silent = false;
    this.gone = false;
    this.kept = new Map();
    link.on("msg:custom", ({ id, reply }) => this.#pending.get(id)?.(JSON.parse(reply)));
    link.on("comm:close", () => this.#lose());
    link.on("comm_live_update", () => link.comm_live || this.#lose());
    const kernel = link.widget_manager.kernel;
    kernel?.disposed.connect(() => this.#lose());
    kernel?.statusChanged.connect((_, status) => LOST.includes(status) && this.#lose());
  }

  /** The Python side of this link never comes back. Running the cell again makes a new one. */
  #lose() {
    this.gone = true;
    this.#setSilent(true);
    for (const answer of [...this.#pending.values()]) answer({ error: GONE });
  }

  panelState(name) {
    const text = this.#link.get(name);
    if (this.#parsed.get(name)?.text !== text) this.#parsed.set(name, { text, value: JSON.parse(text) });
    return this.#parsed.get(name).value;
  }

  on(event, listener) {
    this.#link.on(event, listener);
    return () => this.#link.off(event, listener);
  }

  keep(name, value) {
    this.kept.set(name, value);
    this.#link.trigger(`kept:${name}`);
  }

  /** Resolves to the command's value, or rejects with its error. */
  send(command, values = {}) {
    if (this.gone) return Promise.reject(new Error(GONE));
    const id = `${this.#prefix}-${this.#sent++}`;
    if (!this.#pending.size) this.#listen();
    return new Promise((resolve, reject) => {
      this.#pending.set(id, ({ value, error }) => {
        this.#pending.delete(id);
        this.#listen();
        error === undefined ? resolve(value) : reject(new Error(error));
      });
      try {
        this.#link.send({ id, command, arguments: JSON.stringify(values) });
      } catch {
        this.#pending.delete(id);
        reject(new Error(GONE));
      }
    });
  }

  /** `send`, once everything that has been typed is saved. */
  async call(command, values) {
    await this.flush();
    return this.send(command, values);
  }

  flush() {
    return Promise.all([...this.#sessions.values()].map((session) => session.flush()));
  }

  session(doc) {
    if (!this.#sessions.has(doc.key)) this.#sessions.set(doc.key, new Session(this, doc));
    return this.#sessions.get(doc.key);
  }

  #listen() {
    this.#setSilent(false);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#setSilent(this.#pending.size > 0), SILENT_MS);
  }

  #setSilent(silent) {
    if (this.gone || this.silent !== silent) {
      this.silent = this.gone || silent;
      this.#link.trigger("silent");
    }
  }
}

export const StoreContext = createContext(null);
export const useStore = () => useContext(StoreContext);

/** Draws the component again whenever `subscribe`'s listener is called. */
export function useChanges(subscribe, inputs) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  useLayoutEffect(() => subscribe(() => redraw()), inputs);
}

export function usePanelState(name) {
  const store = useStore();
  useChanges((redraw) => store.on(`change:${name}`, redraw), [name]);
  return store.panelState(name);
}

/** `useState` for a filter or a choice, which outlives a change of tab. `name` is "panel.what". */
export function useKept(name, initial) {
  const store = useStore();
  useChanges((redraw) => store.on(`kept:${name}`, redraw), [name]);
  const now = () => (store.kept.has(name) ? store.kept.get(name) : initial);
  return [now(), (value) => store.keep(name, typeof value === "function" ? value(now()) : value)];
}

/** Whether the kernel has stopped answering, so that what it last said may no longer hold. */
export function useSilence() {
  const store = useStore();
  useChanges((redraw) => store.on("silent", redraw), []);
  return store.silent;
}

export const useJob = (name) => usePanelState("jobs")[name];
