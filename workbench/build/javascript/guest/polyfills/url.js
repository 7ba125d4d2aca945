// whatwg-url is exact, but it works a character at a time, so one long URL would use all of an action's
// fuel. The shortcuts below take the path, query and fragment of most, and leave it the rest.
import "./encoding.js";
import conversions from "webidl-conversions";
import { URL, URLSearchParams } from "whatwg-url";
import machine from "whatwg-url/lib/url-state-machine.js";
import urlencoded from "whatwg-url/lib/urlencoded.js";
import { provide } from "../globals.js";

const DEFAULT_PORTS = { http: 80, https: 443, ws: 80, wss: 443, ftp: 21 };
const OCTET = String.raw`(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
// A last label that starts with a letter cannot be an IPv4 address in disguise.
const HOST = String.raw`(?:[a-zA-Z\d-]+\.)*[a-zA-Z][a-zA-Z\d-]*|(?:${OCTET}\.){3}${OCTET}`;
const PLAIN_ORIGIN = new RegExp(
  String.raw`^(https?|wss?|ftp)://(?:([\w.~%-]*)(?::([\w.~%-]*))?@)?(${HOST})(?::(\d{1,5}))?$`,
);
// Without control characters, and without a space at the end, which the standard removes.
const PARTS =
  /^(([a-z][a-z\d+.-]*):\/\/([^\0- /\\?#]*))([/\\][^\0-\x1f\x7f?#]*)?(?:\?([^\0-\x1f\x7f#]*))?(?:#([^\0-\x1f\x7f]*))?$/i;
const DRIVE = /[/\\][a-z][:|]/i;
const DOTS = /^(?:\.|%2e)(\.|%2e)?$/i;

const { basicURLParse } = machine;
const [CARET] = basicURLParse("http://a/^").path;

function parseOrigin(origin) {
  const [, scheme, username = "", password = "", name, digits] = PLAIN_ORIGIN.exec(origin) ?? [];
  const host = name?.toLowerCase();
  if (!host || host.includes("xn--") || digits > 65535) return basicURLParse(`${origin}/`);
  const port = digits === undefined || +digits === DEFAULT_PORTS[scheme] ? null : +digits;
  return { scheme, username, password, host, port };
}

function parsePath(path) {
  const escaped = path.replace(/[ "<>`{}\x80-\uffff]+/g, encodeURI).replaceAll("^", CARET);
  const segments = escaped.split("/").slice(1);
  const kept = [];
  let dots;
  for (const segment of segments) {
    dots = segment.length <= 6 && DOTS.exec(segment);
    if (!dots) kept.push(segment);
    else if (dots[1]) kept.pop();
  }
  if (dots) kept.push("");
  return kept;
}

function absolute(input, base) {
  // Anything that starts with a space, a scheme or a host is either whole already or for whatwg-url.
  if (!base || /^(?:[\0- ]|[^/\\?#]*:|[/\\]{2}|#|$)/.test(input)) return input;
  if (!Object.hasOwn(DEFAULT_PORTS, base.scheme)) return input;
  const origin = machine.serializeURL({ ...base, path: [], query: null, fragment: null });
  if (/^[/\\]/.test(input)) return origin + input;
  const path = input.startsWith("?") ? base.path : [...base.path.slice(0, -1), ""];
  return `${origin}/${path.join("/")}${input}`;
}

// Null if it is no URL, and undefined if only whatwg-url can tell.
function parseQuickly(input, base) {
  const [, head, name, authority, path = "", query, fragment] = PARTS.exec(absolute(input, base)) ?? [];
  if (!head || input.endsWith(" ")) return undefined;
  const scheme = name.toLowerCase();
  const isWeb = Object.hasOwn(DEFAULT_PORTS, scheme);
  const isSpecial = isWeb || scheme === "file";
  if (isWeb ? !authority : isSpecial ? DRIVE.test(input) : path.startsWith("\\")) return undefined;
  const origin = parseOrigin(head);
  const escaped = query?.replace(/[ "<>\x80-\uffff]+/g, encodeURI);
  return (
    origin && {
      ...origin,
      path: parsePath(isSpecial ? path.replaceAll("\\", "/") || "/" : path),
      query: (isSpecial ? escaped?.replaceAll("'", "%27") : escaped) ?? null,
      fragment: fragment?.replace(/[ "<>`\x80-\uffff]+/g, encodeURI) ?? null,
    }
  );
}

function parseQuery(query) {
  const pairs = query.replaceAll("+", " ").split("&").filter(Boolean);
  return pairs.map((pair) => {
    const at = `${pair}=`.indexOf("=");
    return [decodeURIComponent(pair.slice(0, at)), decodeURIComponent(pair.slice(at + 1))];
  });
}

const { parseUrlencodedString } = urlencoded;
machine.basicURLParse = (input, options) => {
  const url = options?.url ? undefined : parseQuickly(input, options?.baseURL);
  return url === undefined ? basicURLParse(input, options) : url;
};
urlencoded.parseUrlencodedString = (query) => {
  try {
    return parseQuery(query);
  } catch {
    return parseUrlencodedString(query); // A stray % or invalid UTF-8, which the standard tolerates.
  }
};
conversions.USVString = (value, options) => conversions.DOMString(value, options).toWellFormed();

provide({ URL, URLSearchParams });
