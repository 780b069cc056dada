// The connections, their tables and those tables' columns, at the side.

import { html, useState } from "../../vendor/preact.js";
import { about } from "../../lib/api.js";
import { count, sentence } from "../../lib/format.js";
import { Button, Icon } from "../../lib/ui.js";
import { kindOf } from "../connections/kinds.js";

const MOST_SHOWN = 200;

function Branch({ result: { data, error }, empty, children }) {
  if (about.readOnly) return html`<p class="note muted">This token cannot query.</p>`;
  if (error) return html`<p class="note lines bad toned" role="alert">${sentence(error.message)}</p>`;
  if (!data) return html`<p class="note row muted"><${Icon} name="LoaderCircle" class="spin" />Loading</p>`;
  return data.length ? html`<ul>${children(data)}</ul>` : html`<p class="note muted">${empty}</p>`;
}

function Twig({ name, icon, isOpen, onClick, ...rest }) {
  return html`<button type="button" class="twig" title=${name} aria-expanded=${isOpen}
    onClick=${onClick} ...${rest}>
    <${Icon} name="ChevronRight" class="chevron" /><${Icon} name=${icon} /><span class="clip">${name}</span>
  </button>`;
}

function TableItem({ connection, table, catalog, onPreview, onInsert }) {
  const [isOpen, setOpen] = useState(false);
  return html`<li>
    <div class="row">
      <${Twig} name=${table} icon="Table" isOpen=${isOpen} onClick=${() => setOpen(!isOpen)} />
      <${Button} kind="quiet" small icon="Play" label="Show rows of ${table}"
        onClick=${() => void onPreview(table)} />
    </div>
    ${isOpen &&
    html`<${Branch} result=${catalog.columns(connection, table, true)} empty="No records yet">
      ${(columns) => columns.map(({ name, type }) => html`<li>
        <button type="button" class="twig" title="${name} ${type}" onClick=${() => onInsert(name)}>
          <span class="clip">${name}</span><small class="muted clip">${type.toLowerCase()}</small>
        </button>
      </li>`)}
    <//>`}
  </li>`;
}

function Tables({ connection: { name, kind }, filter, ...rest }) {
  const { data, error } = rest.catalog.tables(name, true);
  const found = data?.filter((each) => each.toLowerCase().includes(filter.toLowerCase()));
  const empty = data?.length ? "None has that in its name" : `No ${kind === "kafka" ? "topics" : "tables"} yet`;
  return html`<${Branch} result=${{ data: found, error }} empty=${empty}>${(tables) => html`
    ${tables.slice(0, MOST_SHOWN).map((each) =>
      html`<${TableItem} key=${each} connection=${name} table=${each} ...${rest} />`)}
    ${tables.length > MOST_SHOWN &&
      html`<li class="note muted">${count(tables.length - MOST_SHOWN)} more; use the filter</li>`}`}
  <//>`;
}

/** The `current` connection is the open one. */
export function Tree({ connections, current, onChoose, ...rest }) {
  const [filter, setFilter] = useState("");
  if (!connections.length) {
    return html`<p class="muted">Add a database or a Kafka cluster to see its tables here. Files need none.</p>
      <${Button} changes icon="Plus" href="/connections?kind=mysql">Add a connection<//>`;
  }
  return html`<div class="row">
      <input class="grow" type="search" placeholder="Filter" aria-label="Filter tables" value=${filter}
        onInput=${(event) => setFilter(event.target.value)} />
      <${Button} kind="quiet" small changes icon="RefreshCw" label="Read the tables again"
        onClick=${rest.catalog.forget} />
    </div>
    <ul class="tree" aria-label="Tables">
      ${connections.map((each) => html`<li key=${each.name}>
        <${Twig} name=${each.name} icon=${kindOf(each.kind).icon} isOpen=${each.name === current}
          aria-current=${each.name === current} onClick=${() => onChoose(each.name)} />
        ${each.name === current && html`<${Tables} connection=${each} filter=${filter} ...${rest} />`}
      </li>`)}
    </ul>`;
}
