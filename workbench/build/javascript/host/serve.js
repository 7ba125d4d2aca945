// The resident bundler. Each line in is a request as JSON, each line out its answer. It ends with its input.
import { createInterface } from "node:readline";
import { bundleAction } from "./action.js";
import { bundleGuest } from "./guest.js";

const OPERATIONS = { action: bundleAction, guest: bundleGuest };

for await (const line of createInterface({ input: process.stdin })) {
  const { operation, ...request } = JSON.parse(line);
  const answer = await OPERATIONS[operation](request).catch((error) => ({ crash: String(error.stack) }));
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}
