// Running a flow by hand.

import { html } from "../vendor/preact.js";
import { api, url } from "./api.js";
import { Dialog, open, toast } from "./dialogs.js";
import { Inputs, bodyOf } from "./inputs.js";
import { navigate } from "./router.js";
import { Notice } from "./ui.js";

async function start({ name, kind, inputs }, form) {
  const body = bodyOf(inputs, form);
  if (kind === "tasks") {
    const { id } = await api.post(url`/flows/${name}/executions`, body);
    return navigate(url`/runs/${id}`);
  }
  await api.post(url`/pipelines/${name}/run`, body);
  toast(`${name} has started.`);
  navigate(url`/pipelines/${name}`);
}

function RunDialog({ flow, given, onClose }) {
  return html`<${Dialog} title="Run ${flow.name}" submit="Run" onClose=${onClose}
    onSubmit=${(form) => start(flow, form)}>
    ${flow.description && html`<p class="muted lines">${flow.description}</p>`}
    ${flow.pausedSince && html`<${Notice} tone="hold">The flow is paused. Unpause it first.<//>`}
    ${flow.inputs.length
      ? html`<${Inputs} inputs=${flow.inputs} given=${given} />`
      : html`<p>It takes no inputs.</p>`}
  <//>`;
}

/** Ask for the inputs, start the flow and go to where it can be watched. `given` fills the form. */
export async function runFlow(name, given) {
  open(RunDialog, { flow: await api.get(url`/flows/${name}`), given });
}
