// Resetting and moving positions. The service stops the flow meanwhile.

import { html, useState } from "../../vendor/preact.js";
import { api } from "../../lib/api.js";
import { Dialog, open, toast } from "../../lib/dialogs.js";
import { Field, Notice } from "../../lib/ui.js";

const TARGETS = { earliest: "The earliest record kept", latest: "The latest: skip what is waiting", other: "An offset or a time" };

async function send(action, flow, form) {
  const filled = Object.fromEntries([...form].filter(([, value]) => value));
  const { done } = await api.post(`/positions/${action}`, { flow: flow.name, ...filled });
  toast(done.length > 3 ? [...done.slice(0, 3), `and ${done.length - 3} more`].join("\n") : done.join("\n"));
}

function SinkChoice({ flow, sink }) {
  if (flow.kind === "tasks") return html`<input type="hidden" name="sink" value=${sink ?? ""} />`;
  return html`<${Field} label="Sink"><select name="sink">
    <option value="">Every sink</option>
    ${flow.guarantees.map(({ name }) => html`<option value=${name} selected=${name === sink}>${name}</option>`)}
  </select><//>`;
}

function Reset({ flow, sink, stream, to = "earliest", onClose }) {
  const [choice, setChoice] = useState(Object.hasOwn(TARGETS, to) ? to : "other");
  return html`<${Dialog} title="Reset positions of ${flow.name}" submit="Reset" danger onClose=${onClose}
    onSubmit=${(form) => send("reset", flow, form)}>
    <${SinkChoice} flow=${flow} sink=${sink} />
    <${Field} label="Stream" hint="A stream, a topic, topic/partition or a file. Leave it empty for all.">
      <input name="stream" defaultValue=${stream} autocomplete="off" />
    <//>
    <${Field} label="Go to">
      <select name=${choice === "other" ? undefined : "to"} value=${choice} onChange=${(event) => setChoice(event.target.value)}>
        ${Object.entries(TARGETS).map(([value, title]) => html`<option value=${value}>${title}</option>`)}
      </select>
    <//>
    ${choice === "other" && html`<${Field} label="Offset or time">
      <input name="to" required placeholder="1500, or 2027-01-31T10:00Z" defaultValue=${Object.hasOwn(TARGETS, to) ? "" : to} />
    <//>`}
    <${Notice} tone="warn">
      No rows are deleted, so going back repeats them in a sink that appends. What is skipped is not loaded.
    <//>
  <//>`;
}

function Move({ flow, sink, from, onClose }) {
  return html`<${Dialog} title="Move positions to ${flow.name}" submit="Move" onClose=${onClose}
    onSubmit=${(form) => send("move", flow, form)}>
    <p>After renaming a flow or a sink, this lets it go on where it was. Its inbox and dead letters move too.</p>
    <${Field} label="Former name" hint="flow, or flow/sink">
      <input name="previous" required defaultValue=${from} autocomplete="off" />
    <//>
    <${SinkChoice} flow=${flow} sink=${sink} />
  <//>`;
}

/** `given` may have sink, stream and to. */
export const resetPositions = (flow, given) => open(Reset, { ...given, flow });

/** `given` may have sink and from. */
export const movePositions = (flow, given) => open(Move, { ...given, flow });
