// A row for each flow.

import { html } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { Sparkline } from "../../lib/chart.js";
import { count, dateTime, duration, sentence, short } from "../../lib/format.js";
import { Icon, STATES, Table, Time, actionsColumn } from "../../lib/ui.js";
import { FlowActions } from "./actions.js";
import { FlowState, lettersOf, pageOf } from "./state.js";

const KINDS = { pipeline: ["Waves", "Pipeline"], tasks: ["ListChecks", "Tasks"] };
const LOWEST_BAR = 0.3;
const NOTHING = html`<span class="muted">–</span>`;

function Name({ flow }) {
  const [icon, kind] = KINDS[flow.kind] ?? ["FileText", "File"];
  const triggers = [...new Set(flow.triggerTypes)].join(", ");
  const about = flow.kind ? `${kind} · ${triggers || "by hand"}` : kind;
  const name = flow.kind ? flow.name : flow.name.replace(/^flows\//, "");
  return html`<div class="row flow-name">
    <span class="flow-icon"><${Icon} name=${icon} /></span>
    <div class="grow">
      <a href=${pageOf(flow)} title=${flow.description || undefined}>${name}</a>
      <small class="muted">${about}</small>
    </div>
  </div>`;
}

function Why({ flow }) {
  const { kind, state, reason, error, failedRun } = flow;
  const line = (text, tone, href) =>
    html`<small class="flow-why ${tone}" title=${text}>${href ? html`<a href=${href}>${text}</a>` : text}</small>`;
  return html`<${FlowState} flow=${flow} />
    ${reason && state !== "disabled" && line(sentence(reason), "muted", failedRun && url`/runs/${failedRun}`)}
    ${error && (kind ? line(`The latest edit is not in use. ${error}`, "warn toned") : line(error, "muted"))}`;
}

/** The oldest run is on the left, and a bar is as high as its run was long. */
function RunStrip({ runs }) {
  const lengthOf = (run) => (run.ended ? new Date(run.ended) - new Date(run.created) : null);
  const longest = Math.max(1, ...runs.map(lengthOf));
  const failed = runs.filter((run) => run.state === "FAILED").length;
  return html`<div class="run-strip">
    <span class="unseen">Of its last ${runs.length} runs, ${failed} failed.</span>
    ${runs.toReversed().map((run) => {
      const length = lengthOf(run);
      const title = [run.state, dateTime(run.created), length !== null && duration(length)].filter(Boolean);
      const height = `${100 * (LOWEST_BAR + ((1 - LOWEST_BAR) * (length ?? longest)) / longest)}%`;
      return html`<a key=${run.id} class=${STATES[run.state]?.[0]} href=${url`/runs/${run.id}`} tabindex="-1"
        aria-hidden="true" title=${title.join(" · ")}><span style=${{ height }} /></a>`;
    })}
  </div>`;
}

function Activity({ flow: { kind, rate, rates, lastRuns } }) {
  if (kind === "tasks") return lastRuns.length ? html`<${RunStrip} runs=${lastRuns} />` : NOTHING;
  if (rate === null) return NOTHING;
  return html`<div class="row">
    <${Sparkline} label="Records a second in the last minutes" values=${rates} />
    <span class=${rate ? "" : "muted"}>${short(rate)}/s</span>
  </div>`;
}

function Lag({ flow: { kind, lag, queued } }) {
  if (queued) return html`<span>${short(queued)} <small class="muted">queued</small></span>`;
  if (lag === null || (kind === "tasks" && !lag)) return NOTHING;
  return html`<span class=${lag ? "" : "muted"} title=${count(lag)}>${short(lag)}</span>`;
}

function Letters({ flow }) {
  if (!flow.deadLetters) return flow.kind === "pipeline" ? html`<span class="muted">0</span>` : NOTHING;
  const label = `${count(flow.deadLetters)} dead letters of ${flow.name}`;
  return html`<a class="badge warn" href=${lettersOf(flow)} aria-label=${label}>${short(flow.deadLetters)}</a>`;
}

function LastRun({ flow: { lastRuns: [run], lastEvent } }) {
  if (!run) return html`<${Time} at=${lastEvent} />`;
  return html`<a href=${url`/runs/${run.id}`}><${Time} at=${run.created} /></a>`;
}

export function FlowTable({ flows, onChange }) {
  const showing = (View) => (flow) => html`<${View} flow=${flow} />`;
  const columns = [
    { title: "Flow", class: "flow-title", cell: showing(Name) },
    { title: "State", cell: showing(Why) },
    { title: "Activity", class: "shrink if-wide", cell: showing(Activity) },
    { title: "Lag", class: "number shrink if-roomy", cell: showing(Lag) },
    { title: "Dead letters", class: "number shrink if-roomy", cell: showing(Letters) },
    { title: "Last active", class: "shrink if-wide", cell: showing(LastRun) },
    { title: "Next run", class: "shrink if-wide", cell: (flow) => html`<${Time} at=${flow.nextRun} />` },
    actionsColumn((flow) => html`<div class="flow-actions">
      <${FlowActions} flow=${flow} onChange=${onChange} compact />
    </div>`),
  ];
  return html`<div class="flow-table">
    <${Table} label="Flows" columns=${columns} rows=${flows} rowKey=${(flow) => flow.name} />
  </div>`;
}
