// Where in a flow's structure a position of its text is.

import * as cm from "../../vendor/codemirror.js";

const parser = cm.yaml().language.parser;
const MAPPINGS = ["BlockMapping", "FlowMapping"];
const MARK = "x";

const unquoted = (text) => text.trim().replace(/^(["'])(.*)\1$/s, "$2");
const keyOf = (pair, text) => {
  const key = pair.getChild("Key") ?? pair;
  return unquoted(text.slice(key.from, key.to));
};

/** Each key of a mapping, with the text of its value. */
function entriesOf(mapping, text) {
  const valueOf = (pair) => (pair.lastChild?.name === "Key" ? "" : text.slice(pair.lastChild?.from, pair.to));
  return new Map(mapping.getChildren("Pair").map((pair) => [keyOf(pair, text), unquoted(valueOf(pair))]));
}

/** From the top: `{key, entries, onKey, inline}` for each mapping around it, and `{}` for each list. */
function stepsTo(node, text) {
  const steps = [];
  for (let inner = null; node; [inner, node] = [node, node.parent]) {
    if (node.name.endsWith("Sequence")) steps.unshift({});
    if (MAPPINGS.includes(node.name) && inner?.name !== "Pair") steps.unshift({ entries: entriesOf(node, text) });
    if (node.name === "Pair" && MAPPINGS.includes(node.parent.name)) {
      const [onKey, inline] = [inner?.name === "Key", node.parent.name === "FlowMapping"];
      steps.unshift({ key: keyOf(node, text), entries: entriesOf(node.parent, text), onKey, inline });
    }
  }
  return steps;
}

/** For what is written in the line of the position. */
export function stepsAt(state, position) {
  const [text, line] = [String(state.doc), state.doc.lineAt(position)];
  if (!line.text.trim()) return stepsWhileTyping(state, position, position);
  const start = line.from + line.text.match(/^[\s-]*/)[0].length;
  const before = state.sliceDoc(line.from, position).replace(/[\s,}\]]*$/, "");
  const at = Math.max(start, line.from + before.length - 1);
  return stepsTo(parser.parse(text).resolveInner(at, 1), text);
}

/** For a word that is not finished, and may be empty. It is finished here, so that the text parses. */
export function stepsWhileTyping(state, from, to) {
  const line = state.doc.lineAt(from);
  const [before, after] = [state.sliceDoc(line.from, from), state.sliceDoc(to, line.to)];
  const startsPair = /^\s*(- +)*$/.test(before) && !after.trim();
  const open = (before + after).split("{").length - (before + after).split("}").length;
  const closing = open > 0 && !state.sliceDoc(line.to).match(/^[^{]*\}/) ? "}".repeat(open) : "";
  const text = state.sliceDoc(0, from) + MARK + (startsPair ? ":" : "") + after + closing + state.sliceDoc(line.to);
  const node = parser.parse(text).resolveInner(from, 1);
  if (/^(Comment|BlockLiteral)/.test(node.name)) return [];
  const steps = stepsTo(node, text);
  if (steps.at(-1)?.onKey) steps.at(-1).entries.delete(MARK);
  return steps;
}
