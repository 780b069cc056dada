// The controls that narrow a list.

import { html, useEffect, useState } from "../vendor/preact.js";

const TYPING_MS = 200;

/** `onChange` gets the text when typing pauses. */
export function Search({ label, value = "", onChange, ...rest }) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  useEffect(() => {
    const timer = text !== value && setTimeout(() => onChange(text), TYPING_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return html`<input type="search" aria-label=${label} placeholder=${label} maxlength="200" ...${rest}
    value=${text} onInput=${(event) => setText(event.target.value)} />`;
}

/**
 * `options` maps each value to its text, and `all` is the text of the empty value. A value that is
 * not among them, as from an old link, is offered too.
 */
export function Select({ label, all, options, value = "", onChange }) {
  const entries = Object.entries(options);
  if (value && !Object.hasOwn(options, value)) entries.push([value, value]);
  return html`<select aria-label=${label} title=${label} value=${value}
    onChange=${(event) => onChange(event.target.value)}>
    ${all && html`<option value="">${all}</option>`}
    ${entries.map(([each, text]) => html`<option value=${each}>${text}</option>`)}
  </select>`;
}

export const asOptions = (values, text = (each) => each) =>
  Object.fromEntries(values.map((each) => [each, text(each)]));
