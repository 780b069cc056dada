// Replaying, correcting and dropping letters, and what became of them.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { confirmThen } from "../../lib/dialogs.js";
import { count, plural, sentence } from "../../lib/format.js";
import { Button, Notice } from "../../lib/ui.js";

const WAIT_SECONDS = 10;

/** A `scope` is {ids}, {cause} or {all: true}. Each outcome goes to `onOutcome`. */
export function actionsFor(flow, onOutcome) {
  async function send(path, body) {
    const outcome = await api.post(path, { flow, wait: WAIT_SECONDS, ...body });
    onOutcome({ ...outcome, overwrite: () => send(path, { ...body, overwrite: true }) });
  }
  function drop(scope, many) {
    const text = "Their records are deleted for good, and never reach the sinks.";
    return confirmThen({ title: `Drop ${plural(many, "dead letter")}?`, text, submit: "Drop" }, async () =>
      onOutcome(await api.post("/dead-letters/drop", { flow, ...scope })));
  }
  return {
    drop,
    replay: (scope) => send("/dead-letters/replay", scope),
    correct: (id, correction) => send(url`/dead-letters/${id}/correct`, correction),
  };
}

function summary({ dropped, replayed, failedAgain, refused, problem }) {
  if (dropped !== undefined) return ["idle", `Dropped ${plural(dropped, "letter")}`];
  if (problem) return ["warn", replayed ? `Queued ${plural(replayed, "letter")}` : "Nothing was delivered"];
  if (!replayed && refused.length) return ["warn", "Nothing was replayed"];
  const done = `Replayed ${plural(replayed, "letter")}`;
  if (failedAgain) return ["warn", `${done}: ${count(failedAgain)} failed again`];
  return [refused.length ? "warn" : "good", `${done}: ${replayed === 1 ? "it" : "all"} went through`];
}

export function Outcome({ outcome, onClose }) {
  const { refused = [], failures = [], problem, overwrite } = outcome;
  const [tone, title] = summary(outcome);
  const reasons = new Set(failures.map(({ column, reason }) => (column ? `${column}: ${reason}` : reason)));
  const actions = html`
    ${refused.some((each) => each.needsOverwrite) && html`<${Button} small changes kind="danger" onClick=${overwrite}>Replay and overwrite<//>`}
    <${Button} small kind="quiet" icon="X" label="Dismiss" onClick=${onClose} />`;
  return html`<${Notice} tone=${tone} title=${title} actions=${actions}>
    ${problem && html`<p>${sentence(problem)}.</p>`}
    ${refused.map((each) => html`<p>${plural(each.count, "letter")} not replayed: ${each.reason}.</p>`)}
    ${[...reasons].slice(0, 3).map((each) => html`<p>${each}</p>`)}
    ${failures.length > 0 && html`<p class="muted">What failed is back in the list, under a new number.</p>`}
  <//>`;
}
