// Globals that would otherwise reach for a terminal, which a guest does not have, or that an engine lacks.

export function provide(globals) {
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}

function show(value) {
  if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value instanceof Set || value instanceof Map ? [...value] : value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

export function provideConsole(log) {
  const to =
    (write) =>
    (...values) =>
      write(values.map(show).join(" "));
  const [info, warn, error] = [log.info, log.warn, log.error].map(to);
  const console = { log: info, info, debug: info, trace: info, dir: info, table: info, warn, error };
  console.assert = (holds, ...values) => holds || error("Assertion failed:", ...values);
  for (const name of ["group", "groupCollapsed", "groupEnd", "time", "timeLog", "timeEnd", "count"]) {
    console[name] = () => {};
  }
  provide({ console });
}

// StarlingMonkey's own URL lacks the two static functions.
export function completeUrl() {
  if (!globalThis.URL) return;
  URL.parse ??= (...parts) => {
    try {
      return new URL(...parts);
    } catch {
      return null;
    }
  };
  URL.canParse ??= (...parts) => URL.parse(...parts) !== null;
}
