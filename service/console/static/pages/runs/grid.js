// A flow's runs over time: a column for each run, under a bar of its duration, and a row for each task.

import { html, useLayoutEffect, useRef, useState } from "../../vendor/preact.js";
import { dateTime, duration, plural } from "../../lib/format.js";
import { usePages } from "../../lib/hooks.js";
import { Button, Card, Empty, Icon, Loaded, STATES } from "../../lib/ui.js";
import { ms, nameOf, runAddress, toneOf } from "./parts.js";

const COLUMN_PX = 24;
const NAMES_PX = 240;
const COLUMNS_TO_A_DATE = 6;
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

const took = ({ started, ended }) => (started ? (ended ? ms(ended) : Date.now()) - ms(started) : 0);

/** The grid is one stop for the Tab key, and the arrows move in it. */
function move(event) {
  const [down, right] = MOVES[event.key] ?? [];
  const cell = event.target.closest("td");
  if (down === undefined || !cell) return;
  event.preventDefault();
  const { rows } = event.currentTarget;
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  for (let next; (next = rows[(row += down)]?.cells[(column += right)]); ) {
    if (next.querySelector("a")) return next.querySelector("a").focus();
  }
}

function Bar({ run, longest, isLast }) {
  const about = `${dateTime(run.created)}: ${nameOf(run.state)}${run.started ? `, ${duration(took(run))}` : ""}`;
  return html`<td><a class="grid-bar ${toneOf(run.state)}" href=${runAddress(run.id)} title=${about}
    aria-label="Run of ${about}" tabindex=${isLast ? 0 : -1}>
    <span style=${{ height: `${(100 * took(run)) / longest}%` }} />
  </a></td>`;
}

function Cell({ run, task }) {
  if (!Object.hasOwn(run.tasks, task)) return html`<td><span class="grid-cell" /></td>`;
  const state = run.tasks[task];
  const about = `${task}, ${dateTime(run.created)}: ${nameOf(state)}`;
  return html`<td><a class="grid-cell ${toneOf(state)}" href=${runAddress(run.id, { only: task })} title=${about}
    aria-label=${about} tabindex="-1">${state !== "SUCCESS" && html`<${Icon} name=${STATES[state][1]} />`}</a></td>`;
}

function Grid({ results, tasks }) {
  const runs = results.toReversed();
  const longest = Math.max(1, ...runs.map(took));
  const dated = runs.filter((_, n) => n % COLUMNS_TO_A_DATE === 0);
  return html`<table class="run-grid" aria-label="Tasks in each run" onKeyDown=${move}>
    <thead>
      <tr class="grid-dates" aria-hidden="true"><td />
        ${dated.map((run) => html`<td colspan=${COLUMNS_TO_A_DATE}><span>${DAY.format(ms(run.created))}</span></td>`)}
      </tr>
      <tr class="grid-bars">
        <th scope="row"><div><span>${duration(longest)}</span><span>${duration(longest / 2)}</span><span>0</span></div></th>
        ${runs.map((run) => html`<${Bar} key=${run.id} run=${run} longest=${longest} isLast=${run === results[0]} />`)}
      </tr>
    </thead>
    <tbody>
      ${tasks.map(({ id, depth, isGroup }) => html`<tr key=${id}>
        <th scope="row" title=${id}>
          <div class="clip ${isGroup ? "group" : ""}" style=${{ paddingLeft: `${depth * 14}px` }}>${id}</div>
        </th>
        ${runs.map((run) => html`<${Cell} key=${run.id} run=${run} task=${id} />`)}
      </tr>`)}
    </tbody>
  </table>`;
}

/** A whole Card, with as many runs as fit. */
export function RunGrid({ flow }) {
  const [frame, [limit, setLimit]] = [useRef(), useState()];
  useLayoutEffect(() => {
    setLimit(Math.min(100, Math.max(10, Math.floor((frame.current.clientWidth - NAMES_PX) / COLUMN_PX) - 2)));
  }, []);
  const pages = usePages(limit && "/runs/grid", { flow, limit }, { every: 2000 });
  const { back, forward, data } = pages;
  const actions = (back || forward) && html`
    <${Button} small icon="ChevronLeft" disabled=${!forward} onClick=${forward}>Older<//>
    <${Button} small icon="ChevronRight" disabled=${!back} onClick=${back}>Newer<//>`;
  return html`<${Card} title="Runs over time" actions=${actions} flush>
    <div class="grid-frame" ref=${frame}>
      <${Loaded} result=${pages}>${(grid) => grid.results.length
        ? html`<${Grid} ...${grid} />`
        : html`<${Empty} icon="ListChecks" title="No runs yet">
            Each run will be a column here, with a row for each task.
          <//>`}
      <//>
    </div>
    ${data?.moreTasks > 0 && html`<p class="muted grid-note">And ${plural(data.moreTasks, "more task")}.</p>`}
  <//>`;
}
