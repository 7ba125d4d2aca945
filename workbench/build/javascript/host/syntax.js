// The bundle's syntax tree with its scopes. Imports are resolved and types are gone by now.
import { pinned } from "./packages.js";
import { isInstalled } from "./places.js";

const { parseSync } = pinned("rolldown/utils");
const { analyze } = pinned("eslint-scope");

export const isFunction = (node) => node.type.includes("Function");

// The `b` of `a.b`, `a["b"]` or `{ b: c }`; undefined if it is computed at run time.
export function keyOf(node) {
  const key = node.property ?? node.key;
  if (key?.type === "Literal") return String(key.value);
  return node.computed ? undefined : key?.name;
}

export class Program {
  nodes = [];
  #parents = new Map();
  #variables = new Map();

  constructor(code, placeAt) {
    this.code = code;
    this.placeAt = placeAt;
    const { program } = parseSync("bundle.js", code, {
      sourceType: "module",
      range: true,
      preserveParens: false,
    });
    for (const pending = [program]; pending.length;) {
      const node = pending.pop();
      this.nodes.push(node);
      for (const child of Object.values(node)
        .flat()
        .filter((each) => each?.type)) {
        this.#parents.set(child, node);
        pending.push(child);
      }
    }
    this.nodes.sort((a, b) => a.start - b.start);
    const scopes = analyze(program, {
      ecmaVersion: 2026,
      sourceType: "module",
      fallback: "iteration",
      ignoreEval: true,
    });
    this.unbound = scopes.globalScope.through.map(({ identifier }) => identifier);
    for (const variable of scopes.scopes.flatMap((scope) => scope.variables)) {
      const mentions = [...variable.identifiers, ...variable.references.map(({ identifier }) => identifier)];
      for (const identifier of mentions) this.#variables.set(identifier, variable);
    }
  }

  parentOf(node) {
    return this.#parents.get(node);
  }

  *ancestorsOf(node) {
    while ((node = this.parentOf(node))) yield node;
  }

  variableOf(identifier) {
    return this.#variables.get(identifier);
  }

  // Every place that reads the variable which this identifier names.
  readsOf(identifier) {
    return this.variableOf(identifier)
      ?.references.filter((each) => each.isRead())
      .map((each) => each.identifier);
  }

  textOf(node) {
    return this.code.slice(node.start, node.end);
  }

  isOwn(node) {
    const place = this.placeAt(node.start);
    return place !== undefined && !isInstalled(place.file);
  }

  problem(node, message) {
    return { ...this.placeAt(node.start), message };
  }
}
