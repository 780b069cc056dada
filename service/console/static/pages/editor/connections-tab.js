// The connections and secrets that the flow names.

import { html } from "../../vendor/preact.js";
import { iconOf } from "../../lib/graph.js";
import { Badge, Button, Empty, Icon } from "../../lib/ui.js";
import { addConnection, setSecret, TestConnection } from "../connections/parts.js";

function Need({ icon, name, note, missing, children }) {
  return html`<section class="need" aria-label=${name}>
    <div class="row">
      <${Icon} name=${icon} /><strong class="clip">${name}</strong>
      <span class="grow muted clip">${note}</span>
      ${missing && html`<${Badge} tone="bad">${missing}<//>`}
    </div>
    ${children}
  </section>`;
}

export function ConnectionsTab({ connections, secrets, known, onChange }) {
  const then = (act) => async () => (await act()) && onChange();
  if (!connections.length && !secrets.length) {
    const actions = html`<${Button} changes icon="Plus"
      onClick=${then(() => addConnection({}))}>Add a connection<//>`;
    return html`<${Empty} icon="Plug" title="This flow names no connection" actions=${actions}>
      Write <code>connection: name</code> in a trigger, stage or task, and test it here.
    <//>`;
  }
  return html`<div class="side-page stack">
    ${connections.map(({ name, kind, present }) => html`<${Need} key=${name} name=${name}
      missing=${!present && "Not there yet"}
      icon=${kind ? iconOf({ type: kind }) : "Plug"} note=${known.find((each) => each.name === name)?.address ?? kind}>
      ${present
        ? html`<${TestConnection} name=${name} onChange=${onChange} />`
        : html`<div><${Button} small changes kind="primary" icon="Plus"
            onClick=${then(() => addConnection({ name, kind }))}>Add<//></div>`}
    <//>`)}
    ${secrets.map(({ name, present }) => html`<${Need} icon="KeyRound" name=${name} note="secret"
      missing=${!present && "Not set"}>
      ${!present && html`<div><${Button} small changes kind="primary"
        onClick=${then(() => setSecret(name))}>Set<//></div>`}
    <//>`)}
  </div>`;
}
