// The text itself, with completion and its problems in place.

import * as cm from "../../vendor/codemirror.js";
import { html, useEffect, useMemo, useRef } from "../../vendor/preact.js";
import { about } from "../../lib/api.js";
import { Code } from "../../lib/code.js";
import { completion } from "./completion.js";
import { stepsAt } from "./cursor.js";
import { positionOf, Problems, showProblems } from "./review.js";

const SETTLE_MS = 120;
const HIDDEN = "Each hidden-… stands for a secret in the file, which saving keeps.";

export const AT_START = { line: 0, plugin: { title: "Flow" } };

export function goToLine(view, line, column) {
  const indent = view.state.doc.line(Math.min(line, view.state.doc.lines)).text.match(/^[\s-]*/)[0].length;
  const anchor = positionOf(view.state, line, column ?? indent + 1);
  view.dispatch({ selection: { anchor }, effects: cm.EditorView.scrollIntoView(anchor, { y: "center" }) });
  view.focus();
}

/** `onCursor` gets `{line, plugin}` whenever the cursor has come to rest. */
export function Source({ text, language, onChange, checked, schema, connections, viewRef, onCursor, onTry }) {
  const latest = useRef();
  latest.current = { schema, connections, onCursor };
  function report() {
    const { state } = viewRef.current;
    const { head } = state.selection.main;
    const found = language !== "python" && latest.current.schema?.follow(stepsAt(state, head));
    latest.current.onCursor({ line: state.doc.lineAt(head).number, plugin: (found || AT_START).plugin });
  }
  useEffect(report, [schema]);
  const extensions = useMemo(() => {
    let timer;
    const following = cm.EditorView.updateListener.of(({ selectionSet, docChanged }) => {
      if (!selectionSet && !docChanged) return;
      clearTimeout(timer);
      timer = setTimeout(report, SETTLE_MS);
    });
    const completing = language === "python" ? [] : completion(() => latest.current);
    return [following, completing, cm.lintGutter(), cm.closeBrackets()];
  }, [language]);
  useEffect(() => {
    if (checked.isCurrent) showProblems(viewRef.current, checked.review?.problems ?? []);
  }, [checked.review, checked.isCurrent]);
  const completes = language === "python" ? "" : "Ctrl-Space completes · ";
  const keys = about.readOnly ? "" : `${completes}Esc, then Tab leaves`;
  return html`<section class="card editor-source">
    <${Code} label="Text of the flow" value=${text} language=${language} extensions=${extensions} viewRef=${viewRef}
      onChange=${about.readOnly ? undefined : onChange} keys=${{ "Mod-Enter": onTry }} />
    <${Problems} checked=${checked} hint=${/hidden-[0-9a-f]{12}/.test(text) ? HIDDEN : keys}
      goTo=${(line, column) => goToLine(viewRef.current, line, column)} />
  </section>`;
}
