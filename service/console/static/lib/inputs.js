// A form for typed inputs: those of a run, or those that resume a pause. Each is an `InputField`.

import { html, useState } from "../vendor/preact.js";
import { asText } from "./format.js";
import { Field, styles } from "./ui.js";

await styles("styles/inputs.css");

const CONTROLS = {
  INT: { inputmode: "numeric", pattern: "\\s*[\\-+]?[0-9]+\\s*", title: "A whole number" },
  FLOAT: { inputmode: "decimal" },
  DATE: { type: "date" },
  TIME: { type: "time", step: "any" },
  DATETIME: { placeholder: "2027-01-31T10:00:00Z" },
  DURATION: { placeholder: "PT5M or 30s" },
  URI: { type: "url", placeholder: "https://…" },
  EMAIL: { inputmode: "email" },
  FILE: { type: "file" },
};
const MASK = "***";
const DOCUMENTS = { JSON: '{"key": "value"}', YAML: "key: value", ARRAY: '["a", "b"]' };

const isChoice = ({ type }) => type === "SELECT" || type === "ENUM";
const isSwitch = ({ type }) => type === "BOOL" || type === "BOOLEAN";
const isDocument = ({ type }) => type in DOCUMENTS;

/** The service works out a default that is an expression or a secret, so that is left blank. */
function firstValue(input, given) {
  const value = given?.[input.id];
  if (value != null && !asText(value).includes(MASK)) return value;
  return input.computed ? null : input.defaults;
}

const firstText = (input, value) =>
  value == null ? "" : input.type === "JSON" && typeof value !== "string" ? asText(value, 2) : asText(value);

function hintOf(input) {
  const { min, max, validator, itemType, computed, defaults, condition, secret } = input;
  const notes = [
    input.description,
    min != null && `At least ${asText(min)}.`,
    max != null && `At most ${asText(max)}.`,
    validator && `It must match ${validator}`,
    itemType && `Each item is of the type ${itemType}.`,
    computed && (secret ? "Left blank, it is a secret." : `Left blank, it is ${asText(defaults)}`),
    condition && `Used only if ${condition}`,
  ];
  return notes.filter(Boolean).join("\n");
}

function Choice({ input, text, ...shared }) {
  const values = isSwitch(input) ? ["true", "false"] : input.values;
  if (input.allowCustomValue) {
    return html`<input ...${shared} defaultValue=${text} list="choices-${input.id}" />
      <datalist id="choices-${input.id}">${values.map((each) => html`<option value=${each} />`)}</datalist>`;
  }
  const chosen = isSwitch(input) ? text.toLowerCase() : text;
  return html`<select ...${shared}>
    ${!values.includes(chosen) && html`<option value="">${shared.required ? "Choose…" : "–"}</option>`}
    ${values.map((each) => html`<option value=${each} defaultSelected=${each === chosen}>${each}</option>`)}
  </select>`;
}

/** The ticked values travel as one JSON list. */
function Choices({ input, value, label, hint }) {
  const [chosen, setChosen] = useState(() => {
    const list = typeof value === "string" ? JSON.parse(value) : value;
    return list?.map((each) => asText(each));
  });
  const [own, setOwn] = useState("");
  const [offered] = useState([...new Set([...input.values, ...(chosen ?? [])])]);
  const toggle = (one, on) => setChosen(offered.filter((each) => (each === one ? on : chosen?.includes(each))));
  const all = [...(chosen ?? []), ...own.split(",").map((each) => each.trim()).filter(Boolean)];
  return html`<fieldset class="choices">
    <legend>${label}</legend>
    <div class="row wrap">
      ${offered.map((each) => html`<label class="row">
        <input type="checkbox" checked=${Boolean(chosen?.includes(each))}
          onChange=${(event) => toggle(each, event.target.checked)} />${each}
      </label>`)}
    </div>
    ${input.allowCustomValue &&
    html`<input aria-label="Other values" placeholder="Others, with commas between" value=${own}
      onInput=${(event) => setOwn(event.target.value)} />`}
    <input type="hidden" name=${nameOf(input)} value=${chosen || all.length ? JSON.stringify(all) : ""} />
    ${hint && html`<small class="muted lines">${hint}</small>`}
  </fieldset>`;
}

function Control({ input, text, required, autofocus }) {
  const shared = { name: nameOf(input), required, autofocus, autocomplete: "off", spellcheck: false };
  if (input.secret && input.type !== "FILE") return html`<input ...${shared} type="password" />`;
  if (isChoice(input) || isSwitch(input)) return html`<${Choice} input=${input} text=${text} ...${shared} />`;
  if (isDocument(input) || text.includes("\n")) {
    const rows = Math.min(10, Math.max(3, text.split("\n").length));
    return html`<textarea ...${shared} class="mono" rows=${rows} defaultValue=${text}
      placeholder=${DOCUMENTS[input.type]} />`;
  }
  const first = input.type === "FILE" ? {} : { defaultValue: text };
  return html`<input ...${shared} ...${CONTROLS[input.type]} ...${first} />`;
}

function Input({ input, value, autofocus }) {
  const required = input.required && input.defaults == null && !input.condition;
  const text = firstText(input, value);
  const label = html`${input.displayName || input.id}
    <small class="muted"> ${input.type.toLowerCase()}${required ? ", required" : ""}</small>`;
  const hint = hintOf(input);
  if (input.type === "MULTISELECT") return html`<${Choices} ...${{ input, value, label, hint }} />`;
  return html`<${Field} label=${label} hint=${hint && html`<span class="lines">${hint}</span>`}>
    <${Control} input=${input} text=${text} required=${required} autofocus=${autofocus} />
  <//>`;
}

const nameOf = (input) => `input:${input.id}`;

/** Put it in a form or a Dialog. `given` has values to start from, by id, in place of the defaults. */
export function Inputs({ inputs, given }) {
  return inputs.map((each, n) =>
    html`<${Input} key=${each.id} input=${each} value=${firstValue(each, given)} autofocus=${n === 0} />`);
}

/**
 * From the form's FormData: by id, the text or File of each input that is neither blank nor its default.
 * Text that has been cleared of its default is kept, as empty.
 */
export function valuesOf(inputs, form) {
  const entries = inputs.flatMap((input) => {
    const value = form.get(nameOf(input)) ?? "";
    if (value instanceof File) return value.name ? [[input.id, value]] : [];
    const text = value.replaceAll("\r\n", "\n");
    const isDefault = text === firstText(input, firstValue(input));
    return isDefault || (text === "" && input.type !== "STRING") ? [] : [[input.id, text]];
  });
  return Object.fromEntries(entries);
}

/** Those values as the body of a request: JSON, or a form if there is a file. */
export function bodyOf(inputs, form) {
  const values = valuesOf(inputs, form);
  if (!Object.values(values).some((each) => each instanceof File)) return values;
  const body = new FormData();
  for (const [id, value] of Object.entries(values)) {
    if (value instanceof File) body.append(id, value);
    else body.append(id, new Blob([value]), ""); // as a string, its line ends would become CRLF
  }
  return body;
}
