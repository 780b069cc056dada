// Two texts as one, with what differs marked.

import * as cm from "../../vendor/codemirror.js";
import { html, useMemo } from "../../vendor/preact.js";
import { Code } from "../../lib/code.js";

const CHOICES = { accept: "Keep mine", reject: "Take theirs" };

function choice(type, act) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: CHOICES[type] });
  return Object.assign(button, { className: "button small", onclick: act });
}

/** With `onChange`, each difference can be settled either way. */
export function Diff({ label, before, after, language, onChange }) {
  const extensions = useMemo(() => [
    cm.unifiedMergeView({
      original: before,
      mergeControls: onChange ? choice : false,
      collapseUnchanged: { margin: 3 },
    }),
  ], [before]);
  return html`<div class="diff">
    <${Code} key=${before} label=${label} value=${after} language=${language}
      extensions=${extensions} onChange=${onChange} />
  </div>`;
}
