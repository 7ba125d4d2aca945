import { render } from "preact";
import { App } from "./app.jsx";
import controlsCss from "./controls.css";
import editorCss from "./editor/editor.css";
import { GROUPS } from "./groups/index.js";
import layoutCss from "./layout.css";
import listsCss from "./lists.css";
import shellCss from "./shell.css";
import { Store, StoreContext } from "./store.js";

const CSS = [layoutCss, controlsCss, listsCss, editorCss, shellCss, ...GROUPS.map((group) => group.css)];

export function mount(link, model, el) {
  const store = (link.store ??= new Store(link));
  // A shadow root keeps Jupyter's rules and MathJax out, and lets its theme's variables in.
  const host = el.appendChild(document.createElement("div"));
  const root = host.attachShadow({ mode: "open" });
  const release = keepKeys(host, root, store);
  render(
    <StoreContext.Provider value={store}>
      <style>{[link.get("result_css"), ...CSS].join("\n")}</style>
      <App model={model} />
    </StoreContext.Provider>,
    root,
  );
  return () => {
    release();
    render(null, root);
  };
}

/** A key that reaches the notebook is a command to it: `d d` deletes the cell. */
function keepKeys(host, root, store) {
  host.dataset.lmSuppressShortcuts = "true";
  for (const type of ["keydown", "keypress", "keyup", "contextmenu"]) {
    host.addEventListener(type, (event) => event.stopPropagation());
  }
  host.addEventListener("keydown", (event) => {
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      store.flush();
    }
  });
  // When the focused control goes away, the focus must not fall to the notebook.
  let focused = null;
  root.addEventListener("focusin", (event) => (focused = event.target));
  document.addEventListener("pointerdown", forget, true);
  function forget() {
    focused = null;
  }
  const observer = new MutationObserver(() => {
    if (focused && !focused.isConnected && document.activeElement === document.body) {
      root.querySelector(".studio")?.focus({ preventScroll: true });
    }
  });
  observer.observe(root, { childList: true, subtree: true });
  return () => {
    observer.disconnect();
    document.removeEventListener("pointerdown", forget, true);
  };
}
