// What is below the editor: a query's progress, its answer, or why there is none.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { count, duration, plural, size } from "../../lib/format.js";
import { useGet, useNow } from "../../lib/hooks.js";
import { Button, Empty, Failure, Icon, Notice, Time } from "../../lib/ui.js";
import { Rows } from "./rows.js";

function Progress({ running: { since, progress = {} } }) {
  const { total, done, fetched, bytes, rows } = progress;
  const facts = [
    duration(useNow(100) - since),
    fetched > 0 && `read ${plural(fetched, "record")} (${size(bytes)})`,
    rows > 0 && plural(rows, "row"),
  ];
  return html`<div class="empty">
    <h2 class="row"><${Icon} name="LoaderCircle" class="spin" />Running</h2>
    ${total > 0 && html`<progress aria-label="Records read" max=${total} value=${done} />`}
    <p class="muted" aria-live="off">${facts.filter(Boolean).join(" · ")}</p>
  </div>`;
}

/** The queries that hold the service's places. */
function Others() {
  const { data, reload } = useGet("/queries", {}, { every: 2000 });
  return data?.results.filter((each) => each.state === "running").map(({ id, user, subject, started }) => html`
    <div class="row" key=${id}>
      <span class="grow clip mono" title=${subject}>${subject}</span>
      <span class="muted">${user}, <${Time} at=${started} /></span>
      <${Button} small icon="Square" onClick=${() => api.delete(url`/queries/${id}`).then(reload)}>Cancel it<//>
    </div>`);
}

function Summary({ answer: { rows, cut, saved, query } }) {
  const { progress = {}, seconds = 0 } = query ?? {};
  const facts = [
    duration(seconds * 1000),
    progress.fetched > 0 && `read ${plural(progress.fetched, "record")}`,
    progress.tombstones > 0 && `left out ${plural(progress.tombstones, "tombstone")}`,
    progress.guarded > 0 && `put ' before ${plural(progress.guarded, "value")} that a spreadsheet would run`,
  ];
  const amount = plural(rows?.length ?? progress.rows ?? 0, "row");
  return html`<header role="status">
      <span><strong>${saved ? `Saved ${amount} as ${saved}` : cut ? `The first ${amount}` : amount}</strong>
        <span class="muted">${facts.filter(Boolean).map((each) => ` · ${each}`)}</span></span>
      ${cut &&
        html`<span class="muted">${cut === "bytes" && "No more fit on the page. "}Download gives them all.</span>`}
    </header>
    ${progress.skipped > 0 &&
    html`<div class="card-body">
      <${Notice} tone="warn" title="Skipped ${count(progress.skipped)} of the records">
      Such as ${progress.firstSkipped}
    <//></div>`}`;
}

export function Result({ running, outcome: { answer, error, cancelled } = {}, isPlan }) {
  if (running) return html`<${Progress} running=${running} />`;
  if (cancelled) return html`<${Empty} icon="Ban" title="Cancelled" />`;
  if (error) {
    return html`<div class="card-body stack"><${Failure} error=${error} />
      ${error.status === 503 && html`<${Others} />`}</div>`;
  }
  if (!answer) {
    return html`<${Empty} icon="Terminal" title="Run a query">
      Write one above and press Ctrl-Enter, or show a table's rows from the list. A query changes nothing.
    <//>`;
  }
  return html`<${Summary} answer=${answer} />
    ${answer.rows && html`<${Rows} answer=${answer} isPlan=${isPlan} />`}`;
}
