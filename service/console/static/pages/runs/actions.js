// What a person can do to a run.

import { html } from "../../vendor/preact.js";
import { api, url, withQuery } from "../../lib/api.js";
import { Dialog, confirmThen, open, toast } from "../../lib/dialogs.js";
import { Inputs, bodyOf } from "../../lib/inputs.js";
import { navigate } from "../../lib/router.js";
import { Button, Field } from "../../lib/ui.js";
import { runAddress } from "./parts.js";

const RESTARTABLE = ["FAILED", "KILLED", "CANCELLED"];

const route = (run, action) => url`/executions/${run.id}/${action}`;

/** Ask whether to use the run's revision or the latest, and then call `act` with the answer. */
function askForRevision(run, { text, ...props }, act) {
  const children = html`<p>${text}</p>
    <${Field} inline label="Use the flow as it is now" hint="Otherwise it is revision ${run.revision}, as in this run.">
      <input type="checkbox" name="latest" />
    <//>`;
  return open(Dialog, { ...props, children, onSubmit: (form) => act(form.has("latest")) });
}

function restart(run) {
  const text = "It goes on from where it stopped. Tasks that passed keep their outputs, and do not run again.";
  return askForRevision(run, { title: "Restart this run", submit: "Restart", text }, (latest) =>
    api.post(route(run, "restart"), { latest }),
  );
}

/** With a `key`, from that task run on. */
export function replay(run, key) {
  const text = key
    ? `A new run takes over the tasks that had passed before ${key}. That task and the later ones run again.`
    : "A new run starts from the beginning, with the same inputs. Every task runs again.";
  const title = key ? `Replay from ${key}` : "Replay this run";
  return askForRevision(run, { title, submit: "Replay", text }, async (latest) => {
    navigate(runAddress((await api.post(route(run, "replay"), { latest, taskRunId: key })).id));
  });
}

export function approve(run, { key, description, inputs }) {
  const children = html`${description && html`<p class="lines">${description}</p>`}
    ${inputs.length ? html`<${Inputs} inputs=${inputs} />` : html`<p>The run goes on with its next task.</p>`}`;
  const onSubmit = (form) => api.post(route(run, "resume"), bodyOf(inputs, form), { query: { task: key } });
  return open(Dialog, { title: `Approve ${key}`, submit: "Approve", children, onSubmit });
}

export const resume = (run) => api.post(route(run, "resume"));

function kill(run) {
  const text = "Its tasks and subflows are stopped now. No errors or finally tasks run.";
  return confirmThen({ title: "Kill this run?", submit: "Kill", text }, () => api.delete(route(run, "kill")));
}

function remove(run) {
  const text = "Its log, outputs and files are deleted with it. This cannot be undone.";
  return confirmThen({ title: "Delete this run?", submit: "Delete", text }, async () => {
    await api.delete(url`/executions/${run.id}`);
    toast("The run is deleted.");
    navigate(withQuery("/runs", { flow: run.flow }));
  });
}

export function Actions({ run, reload }) {
  const button = (text, icon, act, kind) =>
    html`<${Button} key=${text} changes icon=${icon} kind=${kind} onClick=${() => act(run).then(reload)}>${text}<//>`;
  if (!run.ended) {
    const pause = () => api.post(route(run, "pause"));
    return [run.state === "RUNNING" && !run.isHeld && button("Pause", "Pause", pause), button("Kill", "Square", kill)];
  }
  return [
    run.canStart && RESTARTABLE.includes(run.state) && button("Restart", "RotateCcw", restart, "primary"),
    run.canStart && button("Replay", "Play", replay),
    button("Delete", "Trash2", remove),
  ];
}
