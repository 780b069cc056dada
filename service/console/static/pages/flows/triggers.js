// A flow's triggers: schedules with their controls, and how to call its webhooks.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { toast } from "../../lib/dialogs.js";
import { count, plural, sentence } from "../../lib/format.js";
import { iconOf } from "../../lib/graph.js";
import { navigate } from "../../lib/router.js";
import { Badge, Button, Card, Empty, Facts, Icon, Notice, State, Time } from "../../lib/ui.js";
import { backfill } from "./backfill.js";
import { editorOf } from "./state.js";
import { Webhook } from "./webhook.js";

function ScheduleActions({ flow, schedule: { trigger, kind, pausedSince }, onChange }) {
  const post = (action) => api.post(url`/schedules/${flow.name}/${action}`, { trigger });
  const isStopped = Boolean(flow.pausedSince) || flow.state === "disabled";
  async function run() {
    const { id } = await post("run");
    if (id) return navigate(url`/runs/${id}`);
    toast(`Started ${flow.name}.`);
    onChange?.();
  }
  return html`
    ${kind === "schedule" &&
    html`<${Button} small changes icon="Play" disabled=${isStopped} onClick=${run}>Run now<//>`}
    ${kind === "schedule" && flow.kind === "tasks" &&
    html`<${Button} small changes icon="CalendarClock" disabled=${isStopped}
      onClick=${() => backfill(flow.name, { trigger, onChange })}>Backfill<//>`}
    <${Button} small changes icon=${pausedSince ? "Play" : "Pause"}
      onClick=${() => post(pausedSince ? "unpause" : "pause").then(onChange)}>
      ${pausedSince ? "Unpause" : "Pause"} ${kind}
    <//>`;
}

export function BackfillProgress({ schedule: { flow, trigger, backfill: progress }, onChange }) {
  const { total, left, failed, dropped } = progress;
  const done = total - left - dropped;
  const counts = `${count(done)} of ${plural(total, "instant")} done${failed ? `, ${count(failed)} failed` : ""}.`;
  if (!left) {
    const title = dropped ? "The last backfill was stopped" : "The last backfill has ended";
    return html`<${Notice} tone=${failed || dropped ? "warn" : "good"} title=${title}>${counts}<//>`;
  }
  const stop = () => api.delete(url`/schedules/${flow}/backfill`, { trigger }).then(onChange);
  const actions = html`<${Button} small changes icon="Square" onClick=${stop}>Stop the backfill<//>`;
  return html`<${Notice} tone="busy" title="Backfilling ${trigger}" actions=${actions}>
    <span class="row"><progress max=${total} value=${done} aria-label="Backfill" />${counts}</span>
  <//>`;
}

function scheduleFacts({ cron, timezone, next, last }) {
  return [
    ["Cron", html`<code>${cron}</code>`],
    ["Time zone", timezone],
    ["Next", next && html`<${Time} at=${next} exact /> <span class="muted">(<${Time} at=${next} />)</span>`],
    ["Last run", last && html`<a href=${url`/runs/${last.id}`}><${State} state=${last.state} /></a>
      ${" "}<${Time} at=${last.date} exact />`],
  ];
}

function Trigger({ flow, trigger, onChange }) {
  const { id, type, detail, disabled, problem, caveat, lag, lastEvent, schedule, webhook } = trigger;
  const facts = schedule
    ? scheduleFacts(schedule)
    : [
        detail && ["Reads", html`<code>${detail}</code>`],
        ["Last event", lastEvent ? html`<${Time} at=${lastEvent} />` : "None yet"],
        lag !== null && ["Lag", count(lag)],
      ];
  return html`<li class="stack">
    <div class="row wrap">
      <span class="flow-icon"><${Icon} name=${iconOf({ type, kind: "trigger" })} /></span>
      <h3>${id}</h3>${id !== type && html`<span class="muted">${type}</span>`}
      ${disabled && html`<${Badge} icon="Ban">Disabled<//>`}
      ${schedule?.pausedSince && html`<${Badge} tone="hold" icon="CirclePause">Paused<//>`}
      ${problem && html`<${Badge} tone="bad" icon="TriangleAlert" title=${problem}>Degraded<//>`}
      <span class="grow" />
      ${schedule && html`<${ScheduleActions} flow=${flow} schedule=${schedule} onChange=${onChange} />`}
    </div>
    <${Facts} facts=${facts} />
    ${caveat && html`<p class="muted">${sentence(caveat)}.</p>`}
    ${schedule?.backfill && !schedule.backfill.left && html`<${BackfillProgress} schedule=${schedule} />`}
    ${webhook && html`<${Webhook} ...${webhook} />`}
  </li>`;
}

export function Triggers({ flow, onChange }) {
  const edit = html`<${Button} icon="Pencil" href=${editorOf(flow)} changes>Add one in the editor<//>`;
  return html`<${Card} title="Triggers" flush>
    ${flow.triggers.length
      ? html`<ul class="triggers">
          ${flow.triggers.map((each) =>
            html`<${Trigger} key=${each.id} flow=${flow} trigger=${each} onChange=${onChange} />`)}
        </ul>`
      : html`<${Empty} icon="Zap" title="No triggers" actions=${edit}>
          It runs when a person or another flow starts it.
        <//>`}
  <//>`;
}
