// The fields of a connection's form.

import { html, useState } from "../../vendor/preact.js";
import { Button, Field } from "../../lib/ui.js";

const REFERENCE = /^\{\{\s*secret\(\s*["'](.+?)["']\s*\)\s*\}\}$/;
const AS_TYPED = { spellcheck: false, autocapitalize: "off", autocomplete: "off" };

/** Left empty, it keeps the `saved` value, which is a reference or a stand-in. */
function SecretField({ label, lines, value, saved, unset, onChange }) {
  const [kept, setKept] = useState(saved);
  const name = kept.match(REFERENCE)?.[1];
  const state = unset.includes(name) ? `${name} is not set` : name ? `Kept: ${name}` : "Kept";
  const props = {
    ...AS_TYPED,
    value: value === kept ? "" : value,
    placeholder: kept && state,
    onInput: (event) => onChange(event.target.value || kept),
  };
  const forget = () => (setKept(""), onChange(""));
  return html`<div class="secret-field">
    <${Field} label=${label}>
      ${lines
        ? html`<textarea class="mono" rows=${lines} ...${props} />`
        : html`<input type="password" ...${props} autocomplete="new-password" />`}
    <//>
    ${kept && html`<${Button} kind="quiet" small icon="X" label="Do without: ${label}" onClick=${forget} />`}
  </div>`;
}

function PlainField({ label, hint, options, lines, placeholder, required, pattern, value, onChange }) {
  const props = { ...AS_TYPED, value, placeholder, required, onInput: (e) => onChange(e.target.value) };
  const choices = options && Object.entries({ ...options, [value]: options[value] ?? value });
  return html`<${Field} label=${label} hint=${hint}>
    ${choices
      ? html`<select ...${props}>
        ${choices.map(([id, text]) => html`<option value=${id}>${text}</option>`)}</select>`
      : lines
        ? html`<textarea class="mono" rows=${lines} wrap="off" ...${props} />`
        : html`<input ...${props} pattern=${pattern} />`}
  <//>`;
}

export function Fields({ fields, values, initial, unset, onChange }) {
  return html`<div class="connection-fields">
    ${fields.map(({ key, span, secret, ...rest }) => html`<div key=${key} style=${{ "--span": span }}>
      <${secret ? SecretField : PlainField} ...${rest} value=${values[key] ?? ""} saved=${initial[key] ?? ""}
        unset=${unset} onChange=${(value) => onChange(key, value)} />
    </div>`)}
  </div>`;
}
