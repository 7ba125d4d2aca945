// The request's time, and random numbers that follow from it. An engine's own would date from the build.
import { provide } from "./globals.js";
import { run } from "./host.js";

// `source` is WASI's `now`, or null if the build saw no use for it.
export const clock = { source: null, earlyRead: null };
let time;

function now() {
  // Kept, so that the load fails even if the module catches this.
  if (!run.started) throw (clock.earlyRead ??= new Error("there is no request yet, and so no time"));
  if (time !== undefined) return time;
  if (!clock.source)
    throw new Error("the build saw no use of the clock. Write Date.now() or Math.random() by that name");
  const { seconds, nanoseconds } = clock.source();
  return (time = Number(seconds) * 1000 + Math.floor(nanoseconds / 1e6));
}

// Scrambles 32 bits, one to one.
function mix(bits) {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

let draws = 0;
let seed;

// A module's top level serves every request, so its draws are the same for all.
function randomBits() {
  if (run.started) seed ??= mix(now() ^ mix(now() / 2 ** 32));
  return mix((seed ?? 0) ^ mix(++draws));
}

function getRandomValues(array) {
  const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  for (let at = 0; at < bytes.length; at++) bytes[at] = randomBits();
  return array;
}

function randomUUID() {
  const digit = (place) => (place === "x" ? randomBits() & 15 : 8 | (randomBits() & 3)).toString(16);
  return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, digit);
}

function datedNow(NativeFile) {
  return new Proxy(NativeFile, {
    construct: (target, [parts, name, options], subclass) =>
      Reflect.construct(target, [parts, name, { ...options, lastModified: options?.lastModified ?? now() }], subclass),
  });
}

export function provideClock() {
  const NativeDate = Date;
  function RequestDate(...parts) {
    if (!new.target) return new NativeDate(now()).toString();
    return Reflect.construct(NativeDate, parts.length ? parts : [now()], new.target);
  }
  Object.defineProperty(RequestDate, "name", { value: "Date" });
  const { prototype, parse, UTC } = NativeDate;
  Object.assign(RequestDate, { prototype, parse, UTC, now });
  prototype.constructor = RequestDate;
  const performance = Object.defineProperty({ now: () => 0 }, "timeOrigin", { get: now });
  provide({ Date: RequestDate, performance });

  Math.random = () => (randomBits() * 2 ** 21 + (randomBits() >>> 11)) / 2 ** 53;
  if (globalThis.crypto) Object.assign(crypto, { getRandomValues, randomUUID });
  if (globalThis.File) provide({ File: datedNow(File) });
}
