// whatwg-url is exact, but it works a character at a time, so one long URL would use all of an action's
// fuel. The shortcuts below take the URLs that need little normalising, and leave it the rest.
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
const PLAIN = new RegExp(
  String.raw`^(https?|wss?|ftp)://(?:([\w.~%-]*)(?::([\w.~%-]*))?@)?(${HOST})(?::(\d{1,5}))?` +
    String.raw`(/[!$-;=@-[\]_a-z|~]*)?(?:\?([!$-&(-;=?-~]*))?(?:#([!#-;=?-_a-~]*))?$`,
);
const DOT_SEGMENT = /\/(?:\.|%2[eE]){1,2}(?:\/|$)/;

// What a path, a query and a fragment all escape alike. Spaces at the very end are trimmed instead.
function escapeTail(input) {
  if (input.endsWith(" ")) return input;
  return input.replace(
    /^(\w+:\/\/[^/?#]*)(.*)/s,
    (_, head, tail) => head + tail.replace(/[ "<>\x80-\uffff]+/g, encodeURI),
  );
}

function parsePlain(input) {
  const [, scheme, username = "", password = "", name, digits, path = "/", query = null, fragment = null] =
    PLAIN.exec(input) ?? PLAIN.exec(escapeTail(input)) ?? [];
  const host = name?.toLowerCase();
  if (!host || host.includes("xn--") || digits > 65535 || DOT_SEGMENT.test(path)) return undefined;
  const port = digits === undefined || +digits === DEFAULT_PORTS[scheme] ? null : +digits;
  return { scheme, username, password, host, port, path: path.slice(1).split("/"), query, fragment };
}

function parseQuery(query) {
  const pairs = query.replaceAll("+", " ").split("&").filter(Boolean);
  return pairs.map((pair) => {
    const at = `${pair}=`.indexOf("=");
    return [decodeURIComponent(pair.slice(0, at)), decodeURIComponent(pair.slice(at + 1))];
  });
}

const { basicURLParse } = machine;
const { parseUrlencodedString } = urlencoded;
machine.basicURLParse = (input, options) =>
  (!options?.url && parsePlain(input)) || basicURLParse(input, options);
urlencoded.parseUrlencodedString = (query) => {
  try {
    return parseQuery(query);
  } catch {
    return parseUrlencodedString(query); // A stray % or invalid UTF-8, which the standard tolerates.
  }
};
conversions.USVString = (value, options) => conversions.DOMString(value, options).toWellFormed();

provide({ URL, URLSearchParams });
