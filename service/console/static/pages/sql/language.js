// SQL in the editor: names, completion, and where an error lies.

import * as cm from "../../vendor/codemirror.js";

const RESERVED = new Set(
  `all and any array as asc between both by case cast check column condition constraint create default
  desc describe distinct do else end except false fetch for foreign from full group groups having in
  index inner intersect interval into is join key keys leading left like limit natural not null offset
  on only or order outer over pivot primary range rank references right row rows select set show some
  table then to true union unique user using values when where window with`.split(/\s+/),
);
const TOPIC_COLUMNS = ["_partition", "_offset", "_time", "_key", "_key_bytes", "_headers", "_deleted"];
const NAME_IN_MESSAGE = /"(.+?)"|(?<!\w)'(.+?)'|(?:name|function|column) ([\w.]+)/g;
const MOST_TABLES = 6;

/** A name as the SQL of this kind of connection must spell it. */
export function quoted(name, kind) {
  const plain = kind === "postgres" ? /^[a-z_][a-z\d_]*$/ : /^[a-z_]\w*$/i;
  const quote = kind === "mysql" ? "`" : '"';
  if (plain.test(name) && !RESERVED.has(name.toLowerCase())) return name;
  return quote + name.replaceAll(quote, quote + quote) + quote;
}

async function complete(context, { connection: { name, kind }, catalog }) {
  const word = context.matchBefore(/["`]?[\p{L}\d_]*/u);
  const before = context.state.sliceDoc(Math.max(0, word.from - 40), word.from);
  const isAfterDot = before.endsWith(".");
  const isInText = /Comment|String/.test(cm.syntaxTree(context.state).resolveInner(context.pos, -1).name);
  if (!name || isInText || !(word.text || isAfterDot || context.explicit)) return null;
  const option = (label, type, detail) => ({ label, type, detail, boost: 9, apply: quoted(label, kind) });
  const [quote] = word.text.match(/^["`]?/);
  const found = (options) => ({
    from: word.from,
    options: options.map((each) => ({ ...each, label: quote + each.label })),
  });

  await catalog.tables(name, true).loaded;
  const tables = catalog.tables(name).data ?? [];
  if (/\b(from|join|describe)\s+$/i.test(before)) return found(tables.map((each) => option(each, "type")));
  const text = String(context.state.doc);
  const words = new Set([...text.matchAll(/"([^"]+)"|`([^`]+)`|([\p{L}\d_.-]+)/gu)].map(
    ([, double, back, bare]) => (double ?? back ?? bare).toLowerCase(),
  ));
  const named = tables.filter((each) => words.has(each.toLowerCase())).slice(0, MOST_TABLES);
  await Promise.all(named.map((each) => catalog.columns(name, each, true).loaded));
  const columns = named.flatMap((each) => catalog.columns(name, each).data ?? []);
  return found([
    ...columns.map((each) => option(each.name, "property", each.type.toLowerCase())),
    ...(kind === "kafka" && named.length ? TOPIC_COLUMNS.map((each) => option(each, "property")) : []),
  ]);
}

/** `latest.current` has the page's `connection` and `catalog`. */
export function sqlExtensions(kind, latest) {
  const sql = cm.sql({ dialect: kind === "mysql" ? cm.MySQL : cm.PostgreSQL });
  const autocomplete = (context) => complete(context, latest.current);
  const example = kind ? "select * from orders limit 100" : "select * from 'out/orders.csv' limit 100";
  return [sql, sql.language.data.of({ autocomplete }), cm.placeholder(example)];
}

/** Where in the SQL a message's cause lies. Every database quotes it, and some name its line. */
function causeOf(message, sql) {
  const line = Number(message.match(/\bline (\d+)(?: of the query| \(|$)/)?.[1] ?? 1);
  const start = sql.split("\n").slice(0, line - 1).join("\n").length;
  if (/at end of input|near '' at/.test(message)) return [sql.trimEnd().search(/\S+$/), sql.trimEnd().length];
  const rest = message.match(/near '(.+)' at line/s)?.[1];
  if (rest && sql.includes(rest, start)) {
    const from = sql.indexOf(rest, start);
    return [from, from + rest.match(/\w+|./s)[0].length];
  }
  const quotes = message.split(/did you mean/i)[0].matchAll(NAME_IN_MESSAGE);
  const names = [...quotes].flatMap(([, ...groups]) => groups.filter(Boolean));
  for (const name of names.flatMap((each) => [each, each.split(".").at(-1)]).filter(Boolean)) {
    const spelling = name.replace(/[^\p{L}\d]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
    const edge = (at) => (/\w/.test(name.at(at)) ? "\\b" : "");
    const at = sql.slice(start).search(new RegExp(edge(0) + spelling + edge(-1), "iu"));
    if (at >= 0) return [start + at, start + at + name.length];
  }
  return null;
}

/** Underline the cause of an error in the SQL that starts at `offset`. With no error, nothing. */
export function markError(view, { error, sql, offset } = {}) {
  const isCurrent = error && view.state.sliceDoc(offset, offset + sql.length) === sql;
  const [from, to] = (isCurrent && causeOf(error.message, sql)) || [-1];
  const mark = { from: offset + from, to: offset + to, severity: "error", message: error?.message };
  view.dispatch(cm.setDiagnostics(view.state, from < 0 ? [] : [mark]));
}
