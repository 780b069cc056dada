// A code editor. Tab indents; Escape and then Tab leaves it.

import * as cm from "../vendor/codemirror.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";
import { styles } from "./ui.js";

await styles("styles/code.css");

const LANGUAGES = { json: cm.json, python: cm.python, yaml: cm.yaml };

const basics = () => [
  cm.EditorView.cspNonce.of(document.querySelector("meta[name=style-nonce]").content),
  cm.EditorView.lineWrapping,
  cm.lineNumbers(),
  cm.highlightSpecialChars(),
  cm.history(),
  cm.indentOnInput(),
  cm.bracketMatching(),
  cm.syntaxHighlighting(cm.classHighlighter),
  cm.keymap.of([...cm.defaultKeymap, ...cm.historyKeymap, ...cm.searchKeymap, ...cm.lintKeymap]),
];

/** Left to itself, the browser keeps the old text's colour as an inline style, which the policy forbids. */
function typeOverSelection({ inputType, data }, view) {
  const { from, to, empty } = view.state.selection.main;
  if (inputType !== "insertText" || empty || !data) return false;
  const typing = () =>
    view.state.update(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  const isHandled = view.state.facet(cm.EditorView.inputHandler).some((each) => each(view, from, to, data, typing));
  if (!isHandled) view.dispatch(typing());
  return true;
}

const editing = () => [
  cm.EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
  cm.highlightActiveLine(),
  cm.highlightActiveLineGutter(),
  cm.autocompletion(),
  cm.keymap.of([{ key: "Tab", run: cm.acceptCompletion }, cm.indentWithTab]),
];

/**
 * Without `onChange` it only shows. `keys` maps such as "Mod-s" to functions. `extensions` are
 * CodeMirror's, and should stay the same array. `viewRef` gets the EditorView.
 */
export function Code({ label, value, language, onChange, keys = {}, extensions, viewRef }) {
  const [frame, view, latest] = [useRef(), useRef(), useRef()];
  const changeable = useRef(new cm.Compartment()).current;
  latest.current = { onChange, keys };
  useLayoutEffect(() => {
    const bindings = Object.keys(keys).map((key) => ({ key, run: () => (latest.current.keys[key](), true) }));
    view.current = new cm.EditorView({
      parent: frame.current,
      doc: value,
      extensions: [
        cm.Prec.highest(cm.keymap.of(bindings)),
        basics(),
        changeable.of([]),
        cm.EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
        cm.EditorView.updateListener.of(({ docChanged, state }) => {
          if (docChanged) latest.current.onChange?.(String(state.doc));
        }),
      ],
    });
    if (viewRef) viewRef.current = view.current;
    return () => view.current.destroy();
  }, []);
  useLayoutEffect(() => {
    const mode = onChange ? editing() : cm.EditorState.readOnly.of(true);
    const effects = changeable.reconfigure([mode, LANGUAGES[language]?.() ?? [], extensions ?? []]);
    view.current.dispatch({ effects });
  }, [Boolean(onChange), language, extensions]);
  useLayoutEffect(() => {
    const { doc } = view.current.state;
    if (String(doc) !== value) view.current.dispatch({ changes: { from: 0, to: doc.length, insert: value } });
  }, [value]);
  return html`<div class="code" ref=${frame} />`;
}
