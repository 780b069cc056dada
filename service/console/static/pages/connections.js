import { html, useEffect } from "../vendor/preact.js";
import { about, api, url, withQuery } from "../lib/api.js";
import { confirmThen } from "../lib/dialogs.js";
import { usePages } from "../lib/hooks.js";
import { setQuery } from "../lib/router.js";
import { Badge, Button, Card, Empty, Icon, Loaded, Notice, Page, Pager } from "../lib/ui.js";
import { kindOf } from "./connections/kinds.js";
import { TestConnection, addConnection } from "./connections/parts.js";
import { Secrets } from "./connections/secrets.js";
import { FlowLinks } from "./connections/users.js";

const NOT_IN_EFFECT = "headrace.yaml is invalid, so flows still have its earlier version";
const EVERY = { every: 10_000 };

function About({ connection: { name, kind, flows }, badge, children }) {
  const { title, icon } = kindOf(kind);
  return html`<div class="connection-about grow">
    <span class="connection-icon"><${Icon} name=${icon} /></span>
    <div class="grow">
      <div class="row wrap"><h2>${name}</h2>${kind && html`<span class="muted">${title}</span>`}${badge}</div>
      ${children}
      <small class="muted">
        ${flows.length ? html`Used by <${FlowLinks} flows=${flows} />` : "No flow uses it"}
      </small>
    </div>
  </div>`;
}

function Connection({ connection, onChange }) {
  const { name, kind, address, problem, unsetSecrets, flows } = connection;
  const text = "It is taken out of headrace.yaml, and its stored passwords are deleted.";
  const question = { title: `Delete ${name}?`, text, submit: "Delete" };
  const remove = () => confirmThen(question, () => api.delete(url`/connections/${name}`)).then(onChange);
  const actions = html`${kindOf(kind).hasTables &&
    html`<${Button} small changes icon="Terminal" aria-label="Query ${name}"
      href=${withQuery("/sql", { connection: name })}>Query<//>`}
    <${Button} small changes kind="quiet" icon="Trash2" disabled=${flows.length > 0} onClick=${remove}
      label=${flows.length ? `${name} is in use` : `Delete ${name}`} />`;
  const badge = problem
    ? html`<${Badge} tone="bad" icon="CircleAlert">Invalid<//>`
    : unsetSecrets.length > 0 &&
      html`<${Badge} tone="warn" icon="KeyRound">Needs ${unsetSecrets.join(", ")}<//>`;
  return html`<li><${TestConnection} name=${name} actions=${actions} onChange=${onChange}>
    <${About} connection=${connection} badge=${badge}>
      <p class="lines ${problem ? "bad toned" : "mono"}">${problem ?? address}</p>
    <//>
  <//></li>`;
}

function Missing({ connection, onAdd }) {
  const badge = html`<${Badge} tone="warn" icon="TriangleAlert">Not added yet<//>`;
  return html`<li class="row wrap">
    <${About} connection=${connection} badge=${badge} />
    <${Button} small changes kind="primary" icon="Plus" aria-label="Add ${connection.name}"
      onClick=${() => onAdd(connection)}>Add<//>
  </li>`;
}

export default function Connections({ query }) {
  const connections = usePages("/connections", { limit: 100 }, EVERY);
  const secrets = usePages("/secrets", { limit: 100 }, EVERY);
  const reload = () => (connections.reload(), secrets.reload());
  const add = (wanted) => addConnection(wanted).then(reload);
  useEffect(() => {
    if (about.readOnly || !("add" in query || query.kind)) return;
    add({ name: query.add, kind: query.kind });
    setQuery({ add: null, kind: null });
  }, [query.add, query.kind]);
  const addButton = html`<${Button} changes kind="primary" icon="Plus"
    onClick=${() => add()}>Add a connection<//>`;
  return html`<${Page} title="Connections" actions=${addButton}
    subtitle="The servers that flows name. They are kept in headrace.yaml, and their passwords apart from it.">
    <${Loaded} result=${connections}>${({ results, missing, problem }) => html`
      ${problem && html`<${Notice} tone="bad" title=${NOT_IN_EFFECT}>${problem}<//>`}
      <${Card} flush>
        ${results.length + missing.length
          ? html`<ul class="connections" aria-label="Connections">
              ${missing.map((each) =>
                html`<${Missing} key="missing ${each.name}" connection=${each} onAdd=${add} />`)}
              ${results.map((each) =>
                html`<${Connection} key=${each.name} connection=${each} onChange=${reload} />`)}
            </ul>`
          : html`<${Empty} icon="Plug" title="No connections yet">
              Add a database, a Kafka cluster, an MQTT broker or a file server, and test it. Flows and the SQL
              page can then use it by its name.
            <//>`}
        <${Pager} pages=${connections} />
      <//>`}<//>
    <${Secrets} pages=${secrets} onChange=${reload} />
  <//>`;
}
