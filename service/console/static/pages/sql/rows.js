// An answer's rows, a page at a time.

import { html, useState } from "../../vendor/preact.js";
import { Dialog, open } from "../../lib/dialogs.js";
import { CopyButton, Null, Pager, Table, Text } from "../../lib/ui.js";

const PAGE = 100;
const SHOWN_CHARACTERS = 200;
const NUMERIC = /^(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|UNSIGNED|DECIMAL(\(.*\))?|DOUBLE|FLOAT|NUMBER)$/;

function cell(value) {
  if (value === null) return html`<${Null} />`;
  const start = value.slice(0, SHOWN_CHARACTERS).replace(/\r?\n/g, " ↵ ");
  return value.length > SHOWN_CHARACTERS ? `${start}…` : start;
}

function RowDialog({ number, columns, row, onClose }) {
  return html`<${Dialog} wide title="Row ${number}" onClose=${onClose}>
    <dl class="whole-row">${columns.map(({ name, type }, n) => html`<div>
      <dt>${name}<small class="muted">${type.toLowerCase()}</small></dt>
      <dd class="lines mono">${row[n] ?? html`<${Null} />`}</dd>
      ${row[n] && html`<dd><${CopyButton} text=${row[n]} label="Copy ${name}" /></dd>`}
    </div>`)}</dl>
  <//>`;
}

export function Rows({ answer: { columns, rows }, isPlan }) {
  const [start, setStart] = useState(0);
  // PostgreSQL gives a plan line by line, and the others as one text.
  if (isPlan && columns.length <= 2) {
    return html`<div class="plan"><${Text} value=${rows.map((row) => row.at(-1)).join("\n")} /></div>`;
  }
  const numbered = rows.slice(start, start + PAGE).map((row, n) => ({ number: start + n + 1, row }));
  const opener = (each) => html`<button type="button" aria-label="Open row ${each.number}"
    onClick=${() => open(RowDialog, { ...each, columns })}>${each.number}</button>`;
  const described = columns.map(({ name, type }, n) => ({
    title: html`${name}<small class="muted clip" title=${type}>${type.toLowerCase()}</small>`,
    class: NUMERIC.test(type) ? "data number" : "data",
    cell: ({ row }) => cell(row[n]),
  }));
  const pages = {
    back: start > 0 && (() => setStart(start - PAGE)),
    forward: start + PAGE < rows.length && (() => setStart(start + PAGE)),
  };
  const numbers = { title: html`<span class="unseen">Row</span>`, class: "shrink row-number", cell: opener };
  const filler = { title: "", class: "filler", cell: () => "" };
  return html`<${Table} key=${start} label="Rows" columns=${[numbers, ...described, filler]} rows=${numbered} />
    <${Pager} pages=${pages} />`;
}
