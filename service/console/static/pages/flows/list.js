// The home page: every flow, and how it is doing.

import { html } from "../../vendor/preact.js";
import { Search, Select } from "../../lib/filters.js";
import { count } from "../../lib/format.js";
import { usePages } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Button, Card, Empty, Loaded, Page, Pager } from "../../lib/ui.js";
import { FlowTable } from "./table.js";

const EVERY_MS = 2000;
const KINDS = { pipeline: "Pipelines", tasks: "Flows of tasks" };
const VIEWS = {
  "": { title: "All flows", count: ({ states }) => Object.values(states).reduce((a, b) => a + b, 0) },
  attention: {
    title: "Need attention",
    tone: "bad",
    query: { needsAttention: true },
    count: (page) => page.needingAttention,
  },
  running: { title: "Running", tone: "good", query: { state: "running" }, count: ({ states }) => states.running },
  paused: { title: "Paused", tone: "hold", query: { state: "paused" }, count: ({ states }) => states.paused },
};

function Summary({ page, show }) {
  return html`<div class="stats" role="group" aria-label="Show">
    ${Object.entries(VIEWS).map(([id, view]) => {
      const number = view.count(page) ?? 0;
      return html`<button type="button" class="stat card flow-view ${(number && view.tone) || ""}"
        aria-pressed=${id === show} onClick=${() => setQuery({ show: id })}>
        <span class="muted">${view.title}</span><strong>${count(number)}</strong>
      </button>`;
    })}
  </div>`;
}

function Filters({ q, kind }) {
  return html`<${Search} label="Search flows" value=${q} onChange=${(text) => setQuery({ q: text })} />
    <${Select} label="Kind" all="Pipelines and tasks" options=${KINDS} value=${kind}
      onChange=${(chosen) => setQuery({ kind: chosen })} />`;
}

function Welcome() {
  const actions = html`<${Button} kind="primary" icon="LayoutGrid" href="/blueprints">Browse the blueprints<//>
    <${Button} icon="Plus" href="/editor" changes>Write your own<//>`;
  return html`<${Card}><${Empty} icon="Waves" title="No flows yet" actions=${actions}>
    ${"A flow streams events into a table or a file, or runs tasks on a schedule. "}
    ${"Pick a blueprint, point it at your data, and watch the rows arrive."}
  <//><//>`;
}

function NoneFound({ isAllWell }) {
  const actions = html`<${Button} href="/flows">Show all flows<//>`;
  if (!isAllWell) return html`<${Empty} icon="Search" title="No flow matches" actions=${actions} />`;
  return html`<${Empty} icon="CircleCheck" title="All is well" actions=${actions}>
    No flow is failing or invalid, and none has dead letters.
  <//>`;
}

export function FlowList({ query: { q = "", kind = "", show = "" } }) {
  const view = Object.hasOwn(VIEWS, show) ? VIEWS[show] : VIEWS[""];
  const pages = usePages("/flows", { q, kind, ...view.query }, { every: EVERY_MS, keep: true });
  const actions = html`<${Button} icon="LayoutGrid" href="/blueprints">Blueprints<//>
    <${Button} kind="primary" icon="Plus" href="/editor" changes>New flow<//>`;
  const isEmpty = pages.data && !VIEWS[""].count(pages.data);
  return html`<${Page} title="Flows" actions=${!isEmpty && actions}>
    <${Loaded} result=${pages}>${(page) =>
      isEmpty
        ? html`<${Welcome} />`
        : html`<${Summary} page=${page} show=${show} />
          <${Card} title=${view.title} actions=${html`<${Filters} q=${q} kind=${kind} />`} flush>
            ${page.results.length
              ? html`<${FlowTable} flows=${page.results} onChange=${pages.reload} />`
              : html`<${NoneFound} isAllWell=${show === "attention" && !page.needingAttention} />`}
            <${Pager} pages=${pages} />
          <//>`}
    <//>
  <//>`;
}
