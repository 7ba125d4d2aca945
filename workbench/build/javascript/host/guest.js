// The module that jco is given: our runtime around one action's script, or waiting for a script.
import { fileURLToPath } from "node:url";
import { NODE_MODULES } from "./packages.js";
import { bundle } from "./rolldown.js";

const guestFile = (name) => fileURLToPath(new URL(`../guest/${name}.js`, import.meta.url));

const ALL_POLYFILLS = ["clone", "url"];
const imported = (name) => JSON.stringify(guestFile(name));

function around({ script }, options) {
  return `import { load } from ${imported("runtime")};
    let action;
    try {
      action = load(${JSON.stringify(script)}, ${options});
    } catch (description) {
      // Encoded, so that the build can pick it out of whatever jco prints around it.
      throw new Error("load-failure:" + encodeURIComponent(String(description).toWellFormed()) + ";");
    }
    export function evaluate(ctx) { return action(ctx); }`;
}

function calling(name, file, options) {
  return `import { ${name} } from ${imported(file)};
    export function evaluate(ctx) { return ${name}(ctx, ${options}); }`;
}

function entry(action, options) {
  if (!action) return calling("preview", "preview", options);
  return action.script ? around(action, options) : calling("loadThenRun", "base", options);
}

function guestModule(action, engine, extensions) {
  const polyfills = action?.polyfills ?? (engine === "quickjs" ? ALL_POLYFILLS : []);
  const hasClock = action?.mayReadClock ?? true;
  const wrapped = extensions.map((name) => `${name}: wrap.${name}(${name})`);
  const options = `{
    runsPromises: ${engine === "starlingmonkey"},
    wallClock: ${hasClock ? "now" : "null"},
    extensions: { ${wrapped} },
  }`;
  return [
    ...polyfills.map((name) => `import ${imported(`polyfills/${name}`)};`),
    // The build gives this interface its real name, wasi:clocks/wall-clock, afterwards.
    hasClock ? `import { now } from "host:clocks/wall-clock@0.2.0";` : "",
    `import * as wrap from ${imported("extensions")};`,
    ...extensions.map((name) => `import * as ${name} from "workbench:evaluator/${name}";`),
    entry(action, options),
  ].join("\n");
}

export async function bundleGuest({ action, engine, extensions }) {
  const { code } = await bundle({
    input: "\0guest",
    texts: new Map([["\0guest", guestModule(action, engine, extensions)]]),
    external: /^(wanaku|workbench|host):/,
    // Not "browser": a polyfill's build for browsers counts on the very thing that it provides.
    platform: "neutral",
    resolve: { modules: [NODE_MODULES, "node_modules"], mainFields: ["module", "main"] },
    logLevel: "silent",
  });
  return { code };
}
