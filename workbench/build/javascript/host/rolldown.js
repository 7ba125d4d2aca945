import { pinned } from "./packages.js";

const { rolldown } = pinned("rolldown");

// One ES module from `input`, where `texts` holds modules that are not, or not yet, on disk.
export async function bundle({ texts, plugins = [], ...options }, output = {}) {
  const inMemory = {
    name: "in-memory",
    resolveId: (id) => (texts.has(id) ? id : null),
    load: (id) => texts.get(id) ?? null,
  };
  const build = await rolldown({
    platform: "browser",
    // A tsconfig.json in some folder above must not change what an action does.
    tsconfig: false,
    experimental: { attachDebugInfo: "none" },
    plugins: [inMemory, ...plugins],
    ...options,
  });
  try {
    return (await build.generate({ format: "esm", codeSplitting: false, comments: false, ...output }))
      .output[0];
  } finally {
    await build.close();
  }
}
