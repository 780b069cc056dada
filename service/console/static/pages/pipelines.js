// /pipelines/<name>: what passes through a pipeline now, and why not if nothing does.

import { html } from "../vendor/preact.js";
import { url } from "../lib/api.js";
import { Chart } from "../lib/chart.js";
import { count, short } from "../lib/format.js";
import { useGet } from "../lib/hooks.js";
import { navigate, setQuery } from "../lib/router.js";
import { Badge, Button, Card, Empty, Failure, Loaded, Page, Tabs, styles } from "../lib/ui.js";
import { Causes } from "./dead-letters/causes.js";
import { FlowActions } from "./flows/actions.js";
import { FlowState, lettersOf } from "./flows/state.js";
import { Triggers } from "./flows/triggers.js";
import { useLive } from "./pipelines/live.js";
import { LiveGraph, Steps } from "./pipelines/graph.js";
import { Notices } from "./pipelines/notices.js";
import { Positions } from "./pipelines/positions.js";
import { Sinks } from "./pipelines/sinks.js";

await styles("styles/pipelines.css");

function Trend({ title, value, unit, ...chart }) {
  return html`<section class="card trend">
    <h2><span class="muted">${title}</span> <strong>${value}</strong> <small class="muted">${unit}</small></h2>
    <${Chart} ...${chart} height=${96} />
  </section>`;
}

function Trends({ view: { rate, lag, history } }) {
  const of = (key) => history.map((each) => each[key]);
  const waiting = lag && (history.at(-1)?.lag ?? lag); // as at the end of its chart
  const rates = [
    { label: "Committed", values: of("rate") },
    { label: "Dead", values: of("dead").some(Boolean) ? of("dead") : history.map(() => null), tone: "bad" },
  ];
  return html`<div class="trends">
    <${Trend} title="Rate" value=${short(rate)} unit="records a second" times=${of("time")} series=${rates}
      label="Records committed in each second" />
    <${Trend} title="Lag" value=${waiting === null ? "–" : count(waiting)} unit="events not committed" times=${of("time")}
      series=${[{ label: "Waiting", values: of("lag"), tone: "hold" }]} label="Lag in each second" />
  </div>`;
}

function Letters({ flow }) {
  const counts = useGet("/dead-letters/counts", { flow: flow.name }, { every: 3000 });
  const actions = html`<${Button} small icon="MailWarning" href=${lettersOf(flow)}>Correct and replay<//>`;
  return html`<${Loaded} result=${counts}>${({ total, flows }) => html`
    <${Card} title="Dead letters by reason" actions=${total > 0 && actions} flush>
      ${total
        ? html`<${Causes} flows=${flows} />`
        : html`<${Empty} icon="CircleCheck" title="No dead letters">
            A record that cannot be decoded, or that a stage refuses, is kept here with the reason.
          <//>`}
    <//>`}<//>`;
}

function Details({ flow, view, tab, onChange }) {
  const letters = view.deadLetters > 0 && html`<${Badge} tone="warn">${short(view.deadLetters)}<//>`;
  const panels = {
    rows: ["Latest rows", () => html`<${Sinks} flow=${flow} view=${view} />`],
    steps: ["Steps", () => html`<${Steps} view=${view} />`],
    input: ["Input", () => html`<${Triggers} flow=${flow} onChange=${onChange} />`],
    positions: ["Positions", () => html`<${Positions} flow=${flow} />`],
    letters: [html`Dead letters${letters}`, () => html`<${Letters} flow=${flow} />`],
  };
  const tabs = Object.fromEntries(Object.entries(panels).map(([id, [title]]) => [id, title]));
  const current = Object.hasOwn(panels, tab) ? tab : "rows";
  return html`<${Tabs} label="Details" tabs=${tabs} current=${current} onChange=${(id) => setQuery({ tab: id })}>
    ${panels[current][1]()}
  <//>`;
}

export default function Pipeline({ path: [name], query }) {
  const { data: flow, error, reload } = useGet(name && url`/flows/${name}`, {}, { every: 2000 });
  const live = useLive(flow?.kind === "pipeline" && !error && name);
  if (!name || flow?.kind === "tasks") return void navigate(name ? url`/flows/${name}` : "/flows", { replace: true });
  const { view } = live;
  return html`<${Page} title=${name} trail=${[["Flows", "/flows"]]} subtitle=${flow?.description}
    badge=${flow && html`<${FlowState} flow=${flow} />`}
    actions=${flow && html`<${FlowActions} flow=${flow} onChange=${reload} />`}>
    <${Failure} error=${error ?? live.error} />
    ${flow && view && html`
      <${Notices} flow=${flow} view=${view} />
      <${Trends} view=${view} />
      <${LiveGraph} flow=${flow} view=${view} />
      <${Details} flow=${flow} view=${view} tab=${query.tab} onChange=${reload} />`}
  <//>`;
}
