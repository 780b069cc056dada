// The texts that the flow has had, and how each differs from the one in the editor.

import { html, useState } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { useGet, usePages } from "../../lib/hooks.js";
import { Button, Empty, Loaded, Pager, Table, Time } from "../../lib/ui.js";
import { Diff } from "./diff.js";
import { forEditing, languageOf } from "./files.js";

function Comparison({ flow, number, text, onRestore }) {
  return html`<${Loaded} result=${useGet(url`/revisions/${flow}/${number}`)}>${({ file, source }) => {
    const earlier = forEditing(source);
    if (earlier === text) return html`<p class="muted">Revision ${number} is the text in the editor.</p>`;
    return html`<div class="row">
        <h3 class="grow">From revision ${number} to the text in the editor</h3>
        <${Button} small changes icon="RotateCcw" onClick=${() => onRestore(earlier, number)}>Restore<//>
      </div>
      <${Diff} label="Changes since revision ${number}" before=${earlier} after=${text}
        language=${languageOf(file)} />`;
  }}<//>`;
}

export function RevisionsTab({ flow, text, onRestore }) {
  const pages = usePages(flow && url`/revisions/${flow}`, { limit: 6 });
  const [chosen, choose] = useState(null);
  const results = pages.data?.results;
  if (!flow || results?.length === 0) {
    return html`<${Empty} icon="History" title="No revisions yet">
      Each valid text that is saved, here or on disk, is kept.
    <//>`;
  }
  const shown = chosen ?? (results?.[1] ?? results?.[0])?.number;
  const columns = [
    { title: "Revision", class: "shrink", cell: ({ number }) => number },
    { title: "Saved", cell: ({ created }) => html`<${Time} at=${created} />` },
    { title: "By", cell: ({ author }) => author ?? html`<span class="muted">an edit on disk</span>` },
    {
      title: html`<span class="unseen">Compare</span>`,
      class: "shrink",
      cell: ({ number }) => html`<${Button} small label="Compare revision ${number}" aria-pressed=${number === shown}
        onClick=${() => choose(number)}>Compare<//>`,
    },
  ];
  return html`<div class="side-page stack"><${Loaded} result=${pages}>${() => html`
    <div class="card revisions">
      <${Table} label="Revisions" columns=${columns} rows=${results}
        rowClass=${(row) => (row.number === shown ? "chosen" : "")} />
      <${Pager} pages=${pages} />
    </div>
    <${Comparison} flow=${flow} number=${shown} text=${text} onRestore=${onRestore} />`}<//>
  </div>`;
}
