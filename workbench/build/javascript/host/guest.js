// The module that jco is given: our runtime around one action's script, or the preview's.
import { fileURLToPath } from "node:url";
import { NODE_MODULES } from "./packages.js";
import { bundle } from "./rolldown.js";

const guestFile = (name) => fileURLToPath(new URL(`../guest/${name}.js`, import.meta.url));

function around({ script, polyfills, engine }) {
  return `${polyfills.map((name) => `import ${JSON.stringify(guestFile(`polyfills/${name}`))};`).join("\n")}
    import { load } from ${JSON.stringify(guestFile("runtime"))};
    let action;
    try {
      action = load(${JSON.stringify(script)}, { runsPromises: ${engine === "starlingmonkey"} });
    } catch (description) {
      // Encoded, so that the build can pick it out of whatever jco prints around it.
      throw new Error("load-failure:" + encodeURIComponent(String(description).toWellFormed()) + ";");
    }
    export function evaluate(ctx) { return action(ctx); }`;
}

export async function bundleGuest({ action }) {
  const { code } = await bundle({
    input: action ? "\0guest" : guestFile("preview"),
    texts: new Map(action ? [["\0guest", around(action)]] : []),
    external: /^(wanaku|workbench):/,
    // Not "browser": a polyfill's build for browsers counts on the very thing that it provides.
    platform: "neutral",
    resolve: { modules: [NODE_MODULES, "node_modules"], mainFields: ["module", "main"] },
    logLevel: "silent",
  });
  return { code };
}
