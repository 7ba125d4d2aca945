import { insertCompletionText } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";

/** The context's fields after `ctx.`, and elsewhere the host's functions, each with its import. */
export function hostCompletions({ functions, fields }) {
  const options = functions.map((each) => ({ ...each, boost: 1, apply }));
  return (context) => {
    if (
      /^(String|StringLiteral|\w*Comment)$/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name)
    )
      return null;
    const field = context.matchBefore(/\bctx\.\w*/);
    if (field) return { from: field.from + "ctx.".length, options: fields, validFor: /^\w*$/ };
    const word = context.matchBefore(/\w[\w.:]*/);
    return word || context.explicit ? { from: word?.from ?? context.pos, options } : null;
  };
}

function apply(view, { label, imports, imported }, from, to) {
  const missing = !new RegExp(imported).test(view.state.doc.toString());
  view.dispatch(insertCompletionText(view.state, label, from, to));
  if (missing) view.dispatch({ changes: { from: 0, insert: `${imports}\n` }, userEvent: "input.complete" });
}
