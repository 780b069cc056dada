// /pipelines/<name>: what passes through a pipeline now, and why not if nothing does.

import { html } from "../vendor/preact.js";
import { url } from "../lib/api.js";
import { Chart } from "../lib/chart.js";
import { count, short } from "../lib/format.js";
import { useGet } from "../lib/hooks.js";
import { navigate, setQuery } from "../lib/router.js";
import { Badge, Button, Card, Empty, Failure, Loaded, Page, Stat, Tabs, styles } from "../lib/ui.js";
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

function Figures({ view: { rate, lag, sinks, deadLetters } }) {
  const written = Math.max(...sinks.map((each) => each.totals.written));
  return html`<div class="stats">
    <${Stat} label="Rate" value=${short(rate)} note="records a second" />
    <${Stat} label="Lag" value=${count(lag)} note="events not committed yet" />
    <${Stat} label="Written" value=${count(written)} note="records since the service started" />
    <${Stat} label="Dead letters" value=${count(deadLetters)} tone=${deadLetters ? "warn" : ""}
      note=${deadLetters ? "wait for you" : "nothing was refused"} />
  </div>`;
}

function Charts({ history }) {
  const of = (key) => history.map((each) => each[key]);
  const rates = [
    { label: "Committed", values: of("rate") },
    { label: "Dead", values: of("dead"), tone: "bad" },
  ];
  const lags = [{ label: "Waiting", values: of("lag"), tone: "hold" }];
  return html`<div class="pipeline-charts">
    <${Card} title="Records a second">
      <${Chart} label="Records committed in each second" times=${of("time")} series=${rates} height=${120} />
    <//>
    <${Card} title="Lag">
      <${Chart} label="Events not committed yet" times=${of("time")} series=${lags} height=${120} />
    <//>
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
    rates: ["Rate and lag", () => html`<${Charts} history=${view.history} /><${Steps} view=${view} />`],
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
      <${Figures} view=${view} />
      <${LiveGraph} flow=${flow} view=${view} />
      <${Details} flow=${flow} view=${view} tab=${query.tab} onChange=${reload} />`}
  <//>`;
}
