// The page of a flow of tasks.

import { html, useEffect } from "../../vendor/preact.js";
import { url, withQuery } from "../../lib/api.js";
import { asText, count, plural, sentence } from "../../lib/format.js";
import { FlowGraph } from "../../lib/graph.js";
import { useGet } from "../../lib/hooks.js";
import { navigate, setQuery } from "../../lib/router.js";
import { Button, Card, Facts, Loaded, Notice, Page, Table, Tabs, Time } from "../../lib/ui.js";
import { Positions } from "../pipelines/positions.js";
import { RunGrid } from "../runs/grid.js";
import { RunsTable } from "../runs/table.js";
import { FlowActions } from "./actions.js";
import { FlowNotices, FlowState, editorOf, lettersOf, pageOf } from "./state.js";
import { BackfillProgress, Triggers } from "./triggers.js";

const EVERY_MS = 2000;
const GRAPH_EVERY_MS = 10_000;
const TABS = { runs: "Runs", graph: "Graph", triggers: "Triggers", positions: "Positions", details: "Details" };
const INPUT_COLUMNS = [
  { title: "Input", class: "mono", cell: (each) => each.id },
  { title: "Type", cell: (each) => `${each.type.toLowerCase()}${each.required ? "" : ", optional"}` },
  { title: "Default", class: "mono", cell: (each) => (each.defaults === null ? "" : asText(each.defaults)) },
  { title: "Description", class: "muted", cell: (each) => each.description || each.displayName },
];
const GUARANTEE_COLUMNS = [
  { title: "Task", class: "mono", cell: (each) => each.name },
  { title: "Note", class: "lines", cell: (each) => sentence(each.promise) },
];

function Runs({ flow: { name, lastRuns } }) {
  const all = html`<${Button} small href=${withQuery("/runs", { flow: name })}>Search its runs<//>`;
  return html`<${RunGrid} flow=${name} />
    ${lastRuns.length > 0 &&
    html`<${Card} title="Latest runs" actions=${all} flush>
      <${RunsTable} filter=${{ flow: name, limit: 10 }} />
    <//>`}`;
}

function Graph({ name }) {
  const result = useGet(url`/graphs/${name}`, {}, { every: GRAPH_EVERY_MS });
  return html`<${Loaded} result=${result}>
    ${(graph) => html`<${Card} flush><${FlowGraph} graph=${graph} height=${520} /><//>`}
  <//>`;
}

function Details({ flow }) {
  const labels = Object.entries(flow.labels).map(([key, value]) => `${key}: ${value}`);
  const queued = withQuery("/runs", { flow: flow.name, state: "QUEUED" });
  const facts = [
    ["File", html`<a class="mono" href=${editorOf(flow)}>${flow.file}</a>`],
    ["Namespace", flow.namespace],
    ["Labels", labels.join(", ")],
    ["Next run", flow.nextRun && html`<${Time} at=${flow.nextRun} exact />`],
    ["Queued runs", html`<a href=${queued}>${count(flow.queued)}</a>`],
  ];
  const table = (title, columns, rows) =>
    rows.length > 0 &&
    html`<${Card} title=${title} flush><${Table} label=${title} columns=${columns} rows=${rows} /><//>`;
  return html`<${Card}><${Facts} facts=${facts} /><//>
    ${table("Inputs", INPUT_COLUMNS, flow.inputs)}${table("Guarantees", GUARANTEE_COLUMNS, flow.guarantees)}`;
}

function Body({ flow, tab, onChange }) {
  const backfilling = flow.triggers.map((each) => each.schedule).filter((each) => each?.backfill?.left);
  const letters = html`<${Button} small href=${lettersOf(flow)}>See them<//>`;
  return html`<${FlowNotices} flow=${flow} />
    ${flow.deadLetters > 0 &&
    html`<${Notice} tone="warn" actions=${letters}>
      Its pipeline tasks have ${plural(flow.deadLetters, "dead letter")}.
    <//>`}
    ${backfilling.map((each) =>
      html`<${BackfillProgress} key=${each.trigger} schedule=${each} onChange=${onChange} />`)}
    <${Tabs} label="About the flow" tabs=${TABS} current=${tab} onChange=${(id) => setQuery({ tab: id })}>
      ${tab === "runs" && html`<${Runs} flow=${flow} />`}
      ${tab === "graph" && html`<${Graph} name=${flow.name} />`}
      ${tab === "triggers" && html`<${Triggers} flow=${flow} onChange=${onChange} />`}
      ${tab === "positions" && html`<${Positions} flow=${flow} />`}
      ${tab === "details" && html`<${Details} flow=${flow} />`}
    <//>`;
}

export function TaskFlow({ name, query }) {
  const result = useGet(url`/flows/${name}`, {}, { every: EVERY_MS });
  const { data: flow, reload } = result;
  const isPipeline = flow?.kind === "pipeline";
  useEffect(() => void (isPipeline && navigate(pageOf(flow), { replace: true })), [isPipeline]);
  const tab = Object.hasOwn(TABS, query.tab) ? query.tab : "runs";
  return html`<${Page} title=${name} trail=${[["Flows", "/flows"]]} subtitle=${flow?.description}
    badge=${flow && html`<${FlowState} flow=${flow} />`}
    actions=${flow && html`<${FlowActions} flow=${flow} onChange=${reload} />`}>
    <${Loaded} result=${result}>
      ${() => !isPipeline && html`<${Body} flow=${flow} tab=${tab} onChange=${reload} />`}
    <//>
  <//>`;
}
