// Runs a bundled action. A build calls `load` once, before its snapshot; a preview calls it on each run.
import { clock, provideClock } from "./clock.js";
import { completeUrl, provideConsole } from "./globals.js";
import { host, run } from "./host.js";

const SHOWN_FRAMES = 6;
// How QuickJS and StarlingMonkey, in that order, write a stack frame of evaluated code.
const FRAME = /[(@]<input>:(\d+):(\d+)/g;
const EARLY_READ =
  "A module's top level runs once, during the build, so it cannot know the time of a request. " +
  "Read the clock inside evaluate(). If a package reads it as it loads, require() the package there";
const NO_PROMISES = "QuickJS never runs a promise's callback. Remove it, or choose the starlingmonkey engine.";

provideConsole(host.log);
provideClock();
completeUrl();

// `places` has a row for each line of the bundle, of "column:file:line" wherever the author's line changes.
function placeOf({ files, places }, line, column) {
  const row = places.split(";")[line - 1] ?? "";
  const marks = row.split(",").map((mark) => mark.split(":").map(Number));
  const [, file, authorsLine] = marks.findLast(([start]) => start < column) ?? marks[0];
  return authorsLine && `${files[file]}:${authorsLine}`;
}

function traceOf(error, bundle) {
  const frames = [...String(error?.stack ?? "").matchAll(FRAME)];
  const places = new Set(frames.map(([, line, column]) => placeOf(bundle, +line, +column)).filter(Boolean));
  const [first, ...callers] = [...places].slice(0, SHOWN_FRAMES);
  return `${first ? ` at ${first}` : ""}${callers.map((place) => `\n  from ${place}`).join("")}`;
}

function describe(error, bundle) {
  const isPlain = typeof error === "object" && !(error instanceof Error);
  return `Uncaught ${String(isPlain ? JSON.stringify(error) : error).slice(0, 2000)}${traceOf(error, bundle)}`;
}

function finish() {
  const [invalid] = run.unread;
  if (invalid && !run.refused) {
    host.response.rejectMalformed(
      `The result is invalid, and the action did not read its tag: ${invalid.val}`,
    );
  }
}

// The exception that ends a run becomes a bare trap, so its description goes to the log first.
function fail(description) {
  run.started = true;
  host.log.error(description);
  throw description;
}

export function load(script, { runsPromises, wallClock, extensions }) {
  const bundle = (0, eval)(script);
  // A preview's component has the clock even where the build would not.
  clock.source = bundle.mayReadClock ? wallClock : null;
  let evaluate;
  try {
    const extension = (module, name) => extensions[module][name];
    bundle.run({ ...host, extension, register: (exported) => (evaluate = exported) });
    if (typeof evaluate !== "function") throw new TypeError("the export named evaluate is not a function");
  } catch (error) {
    if (!clock.earlyRead) throw describe(error, bundle);
  }
  if (clock.earlyRead) throw EARLY_READ + traceOf(clock.earlyRead, bundle);
  // The build refuses the author's own promises, but not those that a package hands out.
  if (!runsPromises) Promise.prototype.then = () => fail(NO_PROMISES);
  const report = (error) => fail(describe(error, bundle));

  return (ctx) => {
    run.started = true;
    for (const [level, message] of run.earlyLogs) host.log[level](message);
    ctx.toolName ??= undefined;
    ctx.conversationId ??= undefined;
    try {
      const result = evaluate(ctx);
      if (typeof result?.next === "function")
        throw new TypeError("evaluate() is a generator, so its body never ran");
      if (typeof result?.then !== "function") return finish();
      if (runsPromises) return result.then(finish, report);
      throw new TypeError("evaluate() returned a promise, and QuickJS would never finish it");
    } catch (error) {
      report(error);
    }
  };
}

export function loadOrFail(script, options) {
  try {
    return load(script, options);
  } catch (description) {
    fail(String(description));
  }
}
