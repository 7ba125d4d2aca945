// What an engine lacks, named at build time instead of as a trap in production.
import { isFunction, keyOf } from "./syntax.js";

const words = (text) => text.trim().split(/\s+/);

export const POLYFILLS = {
  URL: "url",
  URLSearchParams: "url",
  TextDecoder: "encoding",
  TextEncoder: "encoding",
  structuredClone: "clone",
};
export const EVERYWHERE = words(`
  AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array Boolean DOMException
  DataView Date DisposableStack Error EvalError FinalizationRegistry Float16Array Float32Array Float64Array Function
  Infinity Int16Array Int32Array Int8Array InternalError Iterator JSON Map Math NaN Number Object Promise Proxy
  RangeError ReferenceError Reflect RegExp Set String SuppressedError Symbol SyntaxError TypeError URIError
  Uint16Array Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakRef WeakSet atob btoa console decodeURI
  decodeURIComponent encodeURI encodeURIComponent escape eval globalThis isFinite isNaN parseFloat parseInt
  performance queueMicrotask undefined unescape`).concat(Object.keys(POLYFILLS));
// StarlingMonkey also defines fetch and timers, but without WASI they can only trap.
export const ONLY_ON = {
  quickjs: ["SharedArrayBuffer"],
  starlingmonkey: words(`
    AbortController AbortSignal Blob CompressionStream CustomEvent DecompressionStream Event EventTarget File
    FormData Headers ReadableStream Request Response TransformStream WritableStream crypto self`),
};

function whyMissing(name, { api }) {
  const homes = Object.keys(api).filter((each) => api[each].includes(name));
  if (homes.length)
    return { message: `'${name}' is not imported. Import it from 'wanaku:evaluator/${homes[0]}'.` };
  if (ONLY_ON.starlingmonkey.includes(name))
    return { message: `QuickJS has no '${name}'. Do without it, or choose the starlingmonkey engine.` };
  if (/^(fetch|set(Timeout|Interval|Immediate)|require|process|Buffer|window|document|Intl)$/.test(name)) {
    return {
      message: `'${name}' does not exist in an action: the sandbox has no network, timers, Node, browser or locales.`,
    };
  }
  return {
    message: `'${name}' is not defined.`,
    misspelled: name,
    choices: [...EVERYWHERE, ...Object.values(api).flat()],
  };
}

function isAsynchronous(program, node) {
  if (isFunction(node)) return node.async;
  if (node.type === "ImportExpression") return true;
  const isCalled = program.parentOf(node)?.callee === node;
  return node.type === "MemberExpression" && isCalled && keyOf(node) === "then";
}

// QuickJS never runs a promise's callbacks here, so a block() inside one would silently not happen.
function promiseProblems(program, { engine }) {
  const awaits = program.nodes.filter((node) => node.type === "AwaitExpression" || node.await === true);
  const atTopLevel = awaits.find((node) => ![...program.ancestorsOf(node)].some(isFunction));
  if (atTopLevel)
    return [program.problem(atTopLevel, "An action cannot await at the top level of a module.")];
  if (engine !== "quickjs") return [];
  const schedulers = program.unbound.filter(({ name }) => name === "Promise" || name === "queueMicrotask");
  const first = [...program.nodes.filter((node) => isAsynchronous(program, node)), ...schedulers].find(
    (node) => program.isOwn(node),
  );
  const message =
    "QuickJS does not run promises, and no host function needs one. Remove this, or choose the starlingmonkey engine.";
  return first ? [program.problem(first, message)] : [];
}

function patternProblems(program, { engine }) {
  const usesProperties = ({ regex }) =>
    regex && /[uv]/.test(regex.flags) && /(^|[^\\])(\\\\)*\\[pP]\{/.test(regex.pattern);
  const message =
    "StarlingMonkey has no \\p{...} in regular expressions. List the characters, or choose the quickjs engine.";
  return engine === "quickjs"
    ? []
    : program.nodes.filter(usesProperties).map((node) => program.problem(node, message));
}

export function checkGlobals(program, request) {
  const known = new Set([...EVERYWHERE, ...ONLY_ON[request.engine], request.ours]);
  // Code that asks `typeof window` first is ready for the answer.
  for (const node of program.unbound) if (program.parentOf(node).operator === "typeof") known.add(node.name);
  const found = { problems: new Map(), warnings: new Map() };
  for (const node of program.unbound) {
    // A package may name a global only on a path that this action never takes.
    const kind = program.isOwn(node) ? found.problems : found.warnings;
    if (!known.has(node.name) && !kind.has(node.name) && program.placeAt(node.start)) {
      kind.set(node.name, { ...program.problem(node), ...whyMissing(node.name, request) });
    }
  }
  const onGlobalThis = program.unbound
    .filter(({ name }) => name === "globalThis")
    .map((node) => keyOf(program.parentOf(node)));
  const named = new Set([...program.unbound.map(({ name }) => name), ...onGlobalThis]);
  const needed = Object.keys(POLYFILLS).filter((name) => named.has(name));
  return {
    problems: [
      ...found.problems.values(),
      ...promiseProblems(program, request),
      ...patternProblems(program, request),
    ],
    warnings: [...found.warnings.values()],
    polyfills: request.engine === "quickjs" ? [...new Set(needed.map((name) => POLYFILLS[name]))] : [],
  };
}
