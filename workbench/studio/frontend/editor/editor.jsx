import { setDiagnostics } from "@codemirror/lint";
import { Transaction } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button, Message, useCommand } from "../controls.jsx";
import { useChanges, useStore } from "../store.js";
import { createState, difference, fromKernel, range } from "./codemirror.js";

/**
 * A document of the project. `problems` add to its own, and `status` replaces the word "Saved".
 * Children go below the text, where their coming and going does not move it.
 */
export function Editor(props) {
  return <Open key={props.doc.key} {...props} />;
}

function Open({ doc, label, placeholder, api, problems = [], status, place, children }) {
  const session = useStore().session(doc);
  const resolving = useCommand();
  const parent = useRef(null);
  const editor = useRef(null);
  useChanges((redraw) => session.subscribe(redraw), []);
  useLayoutEffect(() => session.receive(doc), [doc]);

  useLayoutEffect(() => {
    const onChange = (text) => session.type(text);
    const state =
      session.editorState ??
      createState({ text: session.text, kind: doc.language, label, placeholder, api, onChange });
    const view = (editor.current = new EditorView({
      state,
      parent: parent.current,
      root: parent.current.getRootNode(),
    }));
    // A problem that appears below must not cover the line that is being typed.
    const resizing = new ResizeObserver(() => view.hasFocus && view.dispatch({ scrollIntoView: true }));
    resizing.observe(parent.current);
    return () => {
      resizing.disconnect();
      session.editorState = view.state;
      session.flush();
      view.destroy();
    };
  }, []);

  useLayoutEffect(() => {
    const shown = editor.current.state.doc.toString();
    if (shown !== session.text) {
      const annotations = [fromKernel.of(true), Transaction.userEvent.of("outside")];
      editor.current.dispatch({ changes: difference(shown, session.text), annotations });
    }
  }, [session.text]);

  const listed = [...session.doc.problems, ...problems];
  useLayoutEffect(() => {
    if (session.dirty) return; // Their lines are those of the text that the kernel has.
    const { state } = editor.current;
    const marks = listed.filter((each) => each.line).map((each) => ({ ...each, ...range(state, each) }));
    editor.current.dispatch(setDiagnostics(state, marks));
  }, [JSON.stringify(listed), session.dirty]);

  function goTo(problem) {
    editor.current.dispatch({
      selection: { anchor: range(editor.current.state, problem).from },
      scrollIntoView: true,
    });
    editor.current.focus();
  }

  const { saved, theirs } = session.doc;
  const resolve = (keep) => resolving.run("shell.resolve", { key: doc.key, keep });
  return (
    <div class={`editor editor-${doc.language}`}>
      {theirs !== null && (
        <div class="notice caution" role="alert">
          <p>
            <b>The file changed while you were editing.</b> Nothing is overwritten until you choose, and a
            copy of the other text is kept.
          </p>
          <details>
            <summary>What the file has now</summary>
            <pre>{theirs}</pre>
          </details>
          <div class="row">
            <Button onClick={() => resolve("mine")}>Keep mine</Button>
            <Button onClick={() => resolve("theirs")}>Take the file's</Button>
          </div>
        </div>
      )}
      <div class="text" ref={parent} />
      {children}
      {listed.length > 0 && (
        <ul class="problems" aria-label="Problems">
          {listed.map((problem) => (
            <li class={problem.severity}>
              {problem.line && (
                <button class="link" onClick={() => goTo(problem)}>
                  line {problem.line}
                </button>
              )}
              <span>{problem.message}</span>
            </li>
          ))}
        </ul>
      )}
      <Message error={session.error ?? resolving.error} />
      <div class="footer">
        <span class="clip">{resolving.value ? `The other text is kept in ${resolving.value}` : place}</span>
        <span role="status" class={saved || session.dirty ? "" : "wb-warn"}>
          {session.error
            ? "Not saved yet"
            : session.dirty
              ? "Saving"
              : saved
                ? (status ?? "Saved")
                : "Draft: not in the file yet"}
        </span>
        {!saved && theirs === null && (
          <button class="link" onClick={() => resolve("theirs")}>
            Revert
          </button>
        )}
      </div>
    </div>
  );
}
