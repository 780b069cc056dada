// What a person most needs to know about a run: why it failed, or what it waits for.

import { html } from "../../vendor/preact.js";
import { url, withQuery } from "../../lib/api.js";
import { dateTime, sentence } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { Button, Notice, Time } from "../../lib/ui.js";
import { approve, resume } from "./actions.js";
import { RunLink, ms, runAddress, toneOf, useFresh } from "./parts.js";

const LAST_LINES = 6;
const OUTCOMES = { FAILED: "It failed", KILLED: "It was killed", CANCELLED: "It was cancelled" };

/** A run's error starts with the key of the task that failed, if one did. */
function blame(run) {
  const [, key, task, why] = run.error?.match(/^(([\w.-]+)(?:\[\d+\])*): ([^]*)/) ?? [];
  return task && Object.hasOwn(run.tasks, task) ? { key, why } : { why: run.error };
}

function Cause({ run }) {
  const { key, why } = blame(run);
  const query = { taskRunId: key, fromEnd: true, limit: LAST_LINES };
  const log = useFresh(useGet(key && url`/runs/${run.id}/log`, query), run);
  const lines = log.data?.results.map((each) => each.message).filter((each) => each !== why) ?? [];
  const [, subflow] = why?.match(/^the run ([0-9a-f]+) of /) ?? [];
  const title = key ? `The task ${key} failed` : (OUTCOMES[run.state] ?? "A task has failed");
  const itsLog = runAddress(run.id, { tab: "log", task: key });
  const actions = key && html`<${Button} small icon="ScrollText" href=${itsLog}>Its log<//>`;
  return html`<${Notice} tone=${run.ended ? toneOf(run.state) : "bad"} title=${title} actions=${actions}>
    <div class="cause">${why && sentence(why)}</div>
    ${subflow && html`<div>Open the subflow: <${RunLink} id=${subflow} /></div>`}
    ${lines.length > 0 &&
    html`<pre class="text last-lines" tabindex="0" aria-label="Its last lines">${lines.join("\n")}</pre>`}
  <//>`;
}

function Pause({ run, pause, reload }) {
  const act = () => approve(run, pause).then(reload);
  const actions = html`<${Button} changes small kind="primary" icon="Check" onClick=${act}>Approve<//>`;
  return html`<${Notice} tone="hold" title="${pause.key} waits for approval" actions=${actions}>
    ${[pause.description, pause.until && `Its time is up at ${dateTime(pause.until)}.`].filter(Boolean).join("\n")}
  <//>`;
}

function Held({ run, reload }) {
  const act = () => resume(run).then(reload);
  const actions = html`<${Button} changes small kind="primary" icon="Play" onClick=${act}>Resume<//>`;
  return html`<${Notice} tone="hold" title="Someone has paused this run" actions=${actions}>
    Tasks that are working finish, and no more begin.
  <//>`;
}

function Queued({ run }) {
  if (run.due && ms(run.due) > Date.now()) {
    return html`<${Notice} title="It is scheduled">It starts at <${Time} at=${run.due} exact />.<//>`;
  }
  const ahead = withQuery("/runs", { flow: run.flow, state: "RUNNING,PAUSED" });
  return html`<${Notice} title="It is queued">
    It waits while its flow is paused or disabled, or while <a href=${ahead}>other runs</a> hold every place.
  <//>`;
}

export function Notices({ run, reload }) {
  if (run.isBeingKilled) return html`<${Notice} tone="warn" title="It is being killed" />`;
  return [
    run.error && html`<${Cause} key="cause" run=${run} />`,
    run.state === "QUEUED" && html`<${Queued} key="queued" run=${run} />`,
    run.isHeld && html`<${Held} key="held" run=${run} reload=${reload} />`,
    run.pauses.map((pause) => html`<${Pause} key=${pause.key} run=${run} pause=${pause} reload=${reload} />`),
  ];
}
