// The timeline: a row for each task run inside its group, and a bar for each attempt.

import { html, useState } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { Select, asOptions } from "../../lib/filters.js";
import { dateTime, duration } from "../../lib/format.js";
import { useNow, usePages } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Button, Card, Empty, Icon, Loaded, Pager } from "../../lib/ui.js";
import { StateIcon, ms, nameOf, toneOf, useFresh } from "./parts.js";
import { TaskPanel } from "./task.js";

const TASK_STATES = ["RUNNING", "RETRYING", "PAUSED", "SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "SKIPPED"];
const MOST_TICKS = 6;
const STEPS = [
  ...[1, 10, 100].flatMap((n) => [n, 2 * n, 5 * n]),
  ...[1e3, 60e3].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 6, 12, 24, 48, 168, 720].map((n) => n * 3600e3),
];
const UNITS = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"], [1e3, "s"], [1, "ms"]];

/** Each group is followed by its tasks. One whose group is on another page stands at the top level. */
function nested(records, folded) {
  const keys = new Set(records.map((each) => each.key));
  const children = Map.groupBy(records, (each) => (keys.has(each.parent) ? each.parent : null));
  const below = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((record) => [
      { record, depth, isGroup: children.has(record.key) },
      ...(folded.has(record.key) ? [] : below(record.key, depth + 1)),
    ]);
  return below(null, 0);
}

/** A task that was skipped, or failed before its first attempt, has one mark. */
function barsOf({ attempts, created, ended, state }) {
  const bars = attempts.length ? attempts : [{ started: created, ended, state }];
  return bars.map((bar) => (bar.ended ? bar : { ...bar, state }));
}

function scaleOf(records, now) {
  const start = Math.min(...records.map((each) => ms(barsOf(each)[0].started)));
  const length = Math.max(1, ...records.map((each) => (each.ended ? ms(each.ended) : now) - start));
  const step = STEPS.find((each) => length / each < MOST_TICKS) ?? length / 2;
  const [unit, name] = UNITS.find(([each]) => step >= each);
  const offsets = Array.from({ length: Math.ceil((length * 0.93) / step) }, (_, n) => n * step);
  const share = (span) => `${(100 * span) / length}%`;
  const ticks = offsets.map((at) => ({ left: share(at), text: `${Math.round(at / unit)} ${name}` }));
  return { start, now, share, ticks, step: share(step) };
}

function Bars({ record, scale: { start, now, share, step } }) {
  return html`<span class="gantt-track" style=${{ backgroundSize: `${step} 100%` }}>
    ${barsOf(record).map(({ started, ended, state }, n) => {
      const length = (ended ? ms(ended) : now) - ms(started);
      return html`<span class="gantt-bar ${toneOf(state)} ${ended ? "" : "open"}"
        style=${{ left: share(ms(started) - start), width: share(Math.max(0, length)) }}
        title="Attempt ${n + 1}: ${nameOf(state)}, ${duration(length)} from ${dateTime(started)}" />`;
    })}
  </span>`;
}

function Row({ record, depth, isGroup, isFolded, isChosen, scale, onFold }) {
  const { key, task, values, state, attempts, created, ended } = record;
  const took = duration((ended ? ms(ended) : scale.now) - ms(created));
  const choose = () => setQuery({ task: isChosen ? null : key });
  return html`<li class="gantt-row ${isChosen ? "chosen" : ""} ${isGroup ? "group" : ""}" onClick=${choose}>
    <span class="gantt-name" style=${{ paddingLeft: `${depth * 18}px` }}>
      ${isGroup
        ? html`<button class="fold" type="button" aria-expanded=${!isFolded} aria-label="Tasks of ${key}"
            onClick=${onFold}><${Icon} name=${isFolded ? "ChevronRight" : "ChevronDown"} /></button>`
        : html`<span class="fold" />`}
      <button type="button" class="row grow" aria-pressed=${isChosen}
        aria-label="${key}${attempts.length > 1 ? ` ×${attempts.length}` : ""}: ${nameOf(state)}, ${took}">
        <${StateIcon} state=${state} />
        <span class="clip">
          ${values.length ? task : key} <span class="muted">${values.join(" · ").slice(0, 200)}</span>
        </span>
        ${attempts.length > 1 && html`<small class="muted" title="Attempts">×${attempts.length}</small>`}
      </button>
    </span>
    <${Bars} record=${record} scale=${scale} />
    <span class="gantt-took muted">${attempts.length ? took : "–"}</span>
  </li>`;
}

function Gantt({ records, chosen }) {
  const [folded, setFolded] = useState(new Set());
  const scale = scaleOf(records, useNow(500, records.some((each) => !each.ended)));
  function fold(event, key) {
    event.stopPropagation();
    setFolded(folded.symmetricDifference(new Set([key])));
  }
  return html`<div class="gantt">
    <div class="gantt-row gantt-axis muted" aria-hidden="true">
      <span>From ${dateTime(scale.start)}</span>
      <span class="gantt-track">
        ${scale.ticks.map(({ left, text }) => html`<span style=${{ left }}>${text}</span>`)}
      </span>
    </div>
    <ol aria-label="Task runs">
      ${nested(records, folded).map((row) => html`<${Row} key=${row.record.key} ...${row} scale=${scale}
        isChosen=${row.record.key === chosen} isFolded=${folded.has(row.record.key)}
        onFold=${(event) => fold(event, row.record.key)} />`)}
    </ol>
  </div>`;
}

export function Timeline({ run, query: { only, state, task } }) {
  const pages = useFresh(usePages(url`/runs/${run.id}/tasks`, { task: only, state, limit: 200 }), run);
  const found = pages.data?.results ?? [];
  const chosen = task ?? (only && found.length === 1 ? found[0].key : undefined);
  const showAll = () => setQuery({ only: null, state: null });
  const filters = html`
    ${(only || state) && html`<${Button} small kind="quiet" onClick=${showAll}>Show all<//>`}
    <${Select} label="Task" all="All tasks" options=${asOptions(Object.keys(run.tasks))} value=${only}
      onChange=${(value) => setQuery({ only: value, task: null })} />
    <${Select} label="State of the task" all="Any state" options=${asOptions(TASK_STATES, nameOf)} value=${state}
      onChange=${(value) => setQuery({ state: value })} />`;
  const none = only || state ? "No task run matches" : run.ended ? "No task has run" : "No task has begun yet";
  return html`<div class="timeline">
    <${Card} title="Tasks" actions=${filters} flush>
      <${Loaded} result=${pages}>${({ results }) => results.length
        ? html`<${Gantt} records=${results} chosen=${chosen} />`
        : html`<${Empty} icon="Clock" title=${none} />`}<//>
      <${Pager} pages=${pages} />
    <//>
    ${chosen && html`<${TaskPanel} key=${chosen} run=${run} taskKey=${chosen}
      onClose=${() => setQuery(task ? { task: null } : { only: null })} />`}
  </div>`;
}
