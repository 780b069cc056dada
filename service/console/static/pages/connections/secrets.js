// The list of secrets.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { confirmThen } from "../../lib/dialogs.js";
import { Badge, Button, Card, Empty, Loaded, Pager, Table, actionsColumn } from "../../lib/ui.js";
import { setSecret } from "./parts.js";
import { FlowLinks } from "./users.js";

const SOURCES = { stored: "Stored", variable: "Variable", file: "/run/secrets", base64: "Variable, base64" };

function Source({ secret: { source, stored } }) {
  if (!source) return html`<${Badge} tone="warn" icon="TriangleAlert">Not set<//>`;
  return html`<${Badge} tone="good" icon="Lock">${SOURCES[source]}<//>
    ${stored && source !== "stored" && html` <small class="muted">before the stored one</small>`}`;
}

function Users({ secret: { flows, connections, inSettings } }) {
  const settings = connections.length ? `connection ${connections.join(", ")}` : inSettings && "headrace.yaml";
  if (!settings && !flows.length) return html`<span class="muted">Nothing</span>`;
  return html`<${FlowLinks} flows=${flows} />
    ${settings && html`<span class="muted">${flows.length ? ` · ${settings}` : settings}</span>`}`;
}

function Actions({ secret: { name, source, stored, flows, inSettings }, onChange }) {
  const question = { title: `Delete ${name}?`, text: "Its value cannot be brought back.", submit: "Delete" };
  const remove = () => confirmThen(question, () => api.delete(url`/secrets/${name}`)).then(onChange);
  const isNeeded = source === "stored" && (inSettings || flows.length > 0);
  const verb = source ? "Replace" : "Set";
  return html`<div class="row end">
    ${(!source || source === "stored") &&
    html`<${Button} small changes icon="KeyRound" kind=${source ? "" : "primary"} aria-label="${verb} ${name}"
      onClick=${() => setSecret(name).then(onChange)}>${verb}<//>`}
    ${stored &&
    html`<${Button} small changes kind="quiet" icon="Trash2" disabled=${isNeeded} onClick=${remove}
      label=${isNeeded ? `${name} is in use` : `Delete ${name}`} />`}
  </div>`;
}

export function Secrets({ pages, onChange }) {
  const columns = [
    { title: "Name", class: "mono", cell: (each) => each.name },
    { title: "Value", cell: (each) => html`<${Source} secret=${each} />` },
    { title: "Needed by", cell: (each) => html`<${Users} secret=${each} />` },
    actionsColumn((each) => html`<${Actions} secret=${each} onChange=${onChange} />`),
  ];
  const add = html`<${Button} small changes icon="Plus"
    onClick=${() => setSecret().then(onChange)}>Add a secret<//>`;
  return html`<${Card} title="Secrets" actions=${add} flush>
    <${Loaded} result=${pages}>${({ results }) => results.length
      ? html`<${Table} label="Secrets" columns=${columns} rows=${results} rowKey=${(each) => each.name} />`
      : html`<${Empty} icon="KeyRound" title="No secrets yet">
          A connection's password is stored here, and so is any <code>{{ secret('NAME') }}</code>.
        <//>`}<//>
    <${Pager} pages=${pages} />
  <//>`;
}
