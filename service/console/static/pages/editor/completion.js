// Completing keys, types, fixed values and the names of connections.

import * as cm from "../../vendor/codemirror.js";
import { stepsWhileTyping } from "./cursor.js";
import { isChoice } from "./schema.js";

const WORD = /[\w.$-]*/;
const OF_FILES = ["sftp", "s3"];
const DATABASES = ["mysql", "postgres", "duckdb"];

const plain = (text = "") => text.replaceAll("`", "").replaceAll("\n", " ");

/** With its colon, and then on to its value. */
const applyKey = (label, start) => (view, _, from, to) => {
  const indent = " ".repeat(from - view.state.doc.lineAt(from).from + 2);
  const hasColon = /^["']?\s*:/.test(view.state.sliceDoc(to, view.state.doc.lineAt(to).to));
  const isQuoted = /["']/.test(view.state.sliceDoc(from - 1, from));
  const insert = hasColon || isQuoted ? label : start === null ? `${label}: ` : `${label}:\n${indent}${start}`;
  view.dispatch({ changes: { from, to, insert }, selection: { anchor: from + insert.length } });
  if (insert !== label) cm.startCompletion(view);
};

/** What the line below a key starts with, if that is where its value goes. */
function startBelow(schema, property) {
  const options = schema.options(property).filter((each) => each.type !== "null");
  if (options.length !== 1) return null;
  return { array: "- ", object: "" }[options[0].type] ?? null;
}

function keys(schema, around, { entries, inline }) {
  const found = new Map();
  for (const { properties = {}, required = [] } of around) {
    Object.entries(properties).forEach(([label, property], index) => {
      if (found.has(label) || entries.has(label) || label === "$schema") return;
      const isRequired = required.includes(label);
      found.set(label, {
        label,
        detail: isRequired ? "required" : "",
        info: plain(property.description),
        boost: isRequired ? 50 : 0,
        sortText: String(index).padStart(3, "0"),
        apply: applyKey(label, inline ? null : startBelow(schema, property)),
      });
    });
  }
  return [...found.values()];
}

/** Kestra's long names only for someone who has begun one. */
function types(schema, choice, word) {
  const all = schema.types(choice).filter(([type]) => type.includes(".") === word.startsWith("io."));
  return [...Map.groupBy(all, ([type]) => type)].map(([label, found]) => ({
    label,
    detail: found.map(([, plugin]) => plugin.title.split(" ").at(-1)).join(" or "),
    info: found.map(([, plugin]) => plain(plugin.description)).join(" "),
  }));
}

function values(schemas) {
  const all = schemas.flatMap((each) => each.enum ?? each.const ?? (each.type === "boolean" ? [true, false] : []));
  return [...new Set(all.map(String))].map((label) => ({ label }));
}

function connectionsFor(title, connections) {
  const own = [...DATABASES, ...OF_FILES, "kafka", "mqtt"].filter((kind) => title.startsWith(kind));
  const kinds = own.length ? own : title.startsWith("sql") ? DATABASES : OF_FILES;
  const suitable = connections.filter(({ kind }) => !kind || kinds.includes(kind));
  return suitable.map(({ name, kind }) => ({ label: name, detail: kind ?? "" }));
}

function optionsAt(schema, steps, word, connections) {
  const last = steps.at(-1);
  const { around, inside, plugin } = schema.follow(steps);
  if (last.onKey) return [...keys(schema, around, last), ...values(last.entries.size ? [] : around)];
  if (last.key === "type" && around.some(isChoice)) return types(schema, around.find(isChoice), word);
  return last.key === "connection" ? connectionsFor(plugin.title, connections) : values(inside);
}

/** An extension for CodeMirror. `known()` gives `{schema, connections}`, as far as they have loaded. */
export function completion(known) {
  function complete(context) {
    const { schema, connections = [] } = known();
    const { from, text } = context.matchBefore(WORD);
    if (text === "-") return null;
    const follows = /(: +|[{,] *|- +)$/.test(context.state.sliceDoc(Math.max(0, from - 4), from));
    if (!schema || !(text || follows || context.explicit)) return null;
    const steps = stepsWhileTyping(context.state, from, context.pos);
    const options = steps.length ? optionsAt(schema, steps, text, connections) : [];
    return options.length ? { from, options } : null;
  }
  const data = [{ autocomplete: complete }];
  return cm.EditorState.languageData.of(() => data);
}
