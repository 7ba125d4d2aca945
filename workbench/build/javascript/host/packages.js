// The pinned packages are in the user's cache, not beside these files.
import { createRequire } from "node:module";
import { join } from "node:path";

export const NODE_MODULES = join(process.argv[2], "node_modules");
export const pinned = createRequire(join(process.argv[2], "package.json"));
