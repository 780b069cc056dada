// Between a connection's keys and the values of its form's fields.

const URL_PARTS = /^(\w+):\/\/(?:([^:@/]*)(?::(.*))?@)?([^/?@]*)([^?]*)\??(.*)$/;
const ONE_PORT = /^([^,]*):(\d+)$/;

const fieldsOf = (kind) => [...kind.fields, ...kind.more.flatMap((each) => each.fields)];
const partOf = (kind, key) => fieldsOf(kind).find((each) => each.key === key);
const valueAt = (keys, key) => key.split(".").reduce((inner, step) => inner?.[step], keys);
const asInput = (value) => [value ?? ""].flat().join("\n");

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The values of the fields that a URL has, or null if they cannot hold it. */
export function partsOf(kind, url) {
  if (url.includes("{{")) return null;
  if (partOf(kind, "@file")) return { "@file": url.replace(/^duckdb:/i, "") };
  const [, scheme, username, password, place, path, query] = url.trim().match(URL_PARTS) ?? [];
  if (!kind.schemes.includes(scheme?.toLowerCase())) return null;
  const [, host = place, port = ""] = (partOf(kind, "@port") && place.match(ONE_PORT)) || [];
  const { isRooted, isVerbatim } = partOf(kind, "@path") ?? {};
  const folder = isRooted ? path.replace(/^\/~\/?/, "") : path.slice(1);
  return {
    "@scheme": scheme,
    "@host": host,
    "@port": port,
    "@path": isVerbatim ? folder : decoded(folder),
    "@query": query,
    ...(username && { username: decoded(username) }),
    ...(password && { password: decoded(password) }),
  };
}

function urlOf(kind, values) {
  const part = (key) => (values[key] ?? "").trim();
  if ("url" in values) return part("url");
  if (partOf(kind, "@file")) return `duckdb:${part("@file")}`;
  if (!part("@host")) return "";
  const { isRooted, isVerbatim } = partOf(kind, "@path") ?? {};
  const folder = isVerbatim ? part("@path") : part("@path").split("/").map(encodeURIComponent).join("/");
  const start = !isRooted ? "/" : folder.startsWith("/") ? "" : "/~/";
  const host = part("@host").replace(/\s/g, "").replace(/^[\da-f]*:[\da-f]*:[\da-f:]*$/i, "[$&]");
  return [
    `${values["@scheme"] ?? kind.schemes[0]}://${host}`,
    part("@port") && `:${part("@port")}`,
    folder && start + folder,
    part("@query") && `?${part("@query")}`,
  ].join("");
}

export function valuesOf(kind, keys) {
  const own = fieldsOf(kind).filter(({ key }) => !key.startsWith("@"));
  const url = asInput(keys.url);
  const parts = url || !kind.schemes.length ? (partsOf(kind, url) ?? { url }) : {};
  return { ...parts, ...Object.fromEntries(own.map(({ key }) => [key, asInput(valueAt(keys, key))])) };
}

/** Whatever has not been edited stays as it was, also where the form has no field for it. */
export function keysOf(kind, values, before, dropped = []) {
  const [keys, initial] = [structuredClone(before), valuesOf(kind, before)];
  function set(key, value) {
    const [first, inner] = key.split(".");
    const target = inner ? (keys[first] ??= {}) : keys;
    if (value.length) target[inner ?? first] = value;
    else delete target[inner ?? first];
    if (inner && !Object.keys(target).length) delete keys[first];
  }
  if (urlOf(kind, values) !== urlOf(kind, initial)) set("url", urlOf(kind, values));
  for (const { key, secret, isList } of fieldsOf(kind)) {
    const text = values[key] ?? "";
    if (key.startsWith("@") || text === initial[key]) continue;
    set(key, secret ? text : isList ? text.split("\n").filter((line) => line.trim()) : text.trim());
  }
  for (const key of dropped) set(key, "");
  return keys;
}

/** The keys that the form has no field for. */
export function otherKeys(kind, keys) {
  const known = ["url", ...fieldsOf(kind).map((each) => each.key)];
  const paths = Object.entries(keys).flatMap(([key, value]) =>
    value.constructor === Object ? Object.keys(value).map((inner) => `${key}.${inner}`) : [key],
  );
  return paths.filter((each) => !known.includes(each));
}
