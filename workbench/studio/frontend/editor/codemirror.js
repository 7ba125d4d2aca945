import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { javascript } from "@codemirror/lang-javascript";
import { json } from "@codemirror/lang-json";
import { python } from "@codemirror/lang-python";
import { rust } from "@codemirror/lang-rust";
import { yaml } from "@codemirror/lang-yaml";
import * as language from "@codemirror/language";
import { searchKeymap } from "@codemirror/search";
import { Annotation, EditorState } from "@codemirror/state";
import * as view from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { hostCompletions } from "./completions.js";

const LANGUAGES = { js: javascript, ts: () => javascript({ typescript: true }), rust, python, json, yaml };
LANGUAGES.rego = python; // It has the same comments and strings.

const colour = (tag, name) => ({ tag, color: `var(--code-${name})` });
const highlighting = language.HighlightStyle.define([
  colour([tags.keyword, tags.modifier, tags.operatorKeyword], "keyword"),
  colour([tags.string, tags.regexp], "string"),
  colour([tags.number, tags.bool, tags.null, tags.atom], "number"),
  colour([tags.function(tags.variableName), tags.function(tags.propertyName), tags.macroName], "name"),
  colour([tags.definition(tags.propertyName), tags.typeName, tags.namespace], "name"),
  colour(tags.comment, "comment"),
]);

/** Marks a change that came from the kernel, and so must not be sent back. */
export const fromKernel = Annotation.define();

export function createState({ text, kind, label, placeholder, api, onChange }) {
  const code = kind in LANGUAGES && [
    LANGUAGES[kind](),
    language.syntaxHighlighting(highlighting),
    language.indentUnit.of(kind === "rust" || kind === "python" ? "    " : "  "),
    language.indentOnInput(),
    language.bracketMatching(),
    closeBrackets(),
    view.lineNumbers(),
    view.keymap.of([...closeBracketsKeymap, { key: "Tab", run: acceptCompletion }, indentWithTab]),
  ];
  const completing = api && [
    autocompletion({ icons: false }),
    EditorState.languageData.of(((source) => () => [{ autocomplete: source }])(hostCompletions(api))),
  ];
  return EditorState.create({
    doc: text,
    extensions: [
      code || view.EditorView.lineWrapping,
      completing || [],
      history(),
      view.highlightSpecialChars(),
      view.tooltips({ tooltipSpace: (editor) => editor.dom.getBoundingClientRect() }),
      view.placeholder(placeholder ?? ""),
      // The Studio runs the case on Mod-Enter.
      view.keymap.of([
        { key: "Mod-Enter", run: () => true },
        ...defaultKeymap,
        ...historyKeymap,
        ...searchKeymap,
      ]),
      view.EditorView.contentAttributes.of({ "aria-label": label }),
      view.EditorView.updateListener.of((update) => {
        const typed = update.transactions.some((each) => each.docChanged && !each.annotation(fromKernel));
        if (typed) onChange(update.state.doc.toString());
      }),
    ],
  });
}

/** The smallest single change that makes `before` into `after`, so that the cursor stays put. */
export function difference(before, after) {
  let from = 0;
  let tail = 0;
  const shortest = Math.min(before.length, after.length);
  while (from < shortest && before[from] === after[from]) from++;
  while (tail < shortest - from && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return { from, to: before.length - tail, insert: after.slice(from, after.length - tail) };
}

/** Where a problem is: its word if it has a column, else its line. */
export function range(state, { line, column }) {
  const { from, to } = state.doc.line(Math.max(1, Math.min(line, state.doc.lines)));
  if (!column) return { from, to };
  const at = Math.min(from + column - 1, to);
  const word = state.wordAt(at);
  return word ? { from: word.from, to: word.to } : { from: at, to: Math.min(at + 1, to) };
}
