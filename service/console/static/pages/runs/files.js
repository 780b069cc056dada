// A file that a run has stored: its preview and its download.

import { html } from "../../vendor/preact.js";
import { link, url } from "../../lib/api.js";
import { Dialog, open } from "../../lib/dialogs.js";
import { plural, sentence, size } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { Button, CopyButton, DataTable, Loaded, Notice } from "../../lib/ui.js";

const STORED = /^kestra:\/\/\/[0-9a-f]+\/[0-9a-f]+\/([\w-][\w.-]*)$/;

export const isStoredFile = (value) => typeof value === "string" && STORED.test(value);

const nameOf = (uri) => uri.match(STORED)[1];
const downloadOf = (run, uri) => link(url`/executions/${run.id}/file`, { path: uri });

function Content({ name, kind, columns, rows, text, isPartial, problem, size: bytes }) {
  const part = kind === "rows" ? `${isPartial ? "the first " : ""}${plural(rows.length, "row")}` : isPartial && "its start";
  return html`<p class="muted">${[size(bytes), part].filter(Boolean).join(" · ")}</p>
    ${problem && html`<${Notice} tone="warn">${sentence(problem)}<//>`}
    ${kind === "rows"
      ? html`<div class="card file-rows"><${DataTable} label="Rows of ${name}" columns=${columns} rows=${rows} /></div>`
      : text && html`<pre class="text file-${kind}" tabindex="0">${text}</pre>`}`;
}

function Preview({ run, uri, onClose }) {
  const result = useGet(url`/runs/${run.id}/preview`, { path: uri });
  const actions = html`<${Button} changes icon="Download" href=${downloadOf(run, uri)}>Download<//>
    <${CopyButton} text=${uri} label="Copy its URI" />`;
  return html`<${Dialog} wide title=${nameOf(uri)} actions=${actions} onClose=${onClose}>
    <${Loaded} result=${result}>${(preview) => html`<${Content} ...${preview} />`}<//>
  <//>`;
}

export function StoredFile({ run, uri }) {
  const name = nameOf(uri);
  return html`<span class="stored-file">
    <${Button} small icon="Eye" label="Preview ${name}" onClick=${() => void open(Preview, { run, uri })}>
      <span class="clip">${name}</span>
    <//>
    <${Button} small changes kind="quiet" icon="Download" label="Download ${name}" href=${downloadOf(run, uri)} />
  </span>`;
}
