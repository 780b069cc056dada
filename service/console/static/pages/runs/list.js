// /runs. Its filters are in the address.

import { html, useMemo } from "../../vendor/preact.js";
import { Select, asOptions } from "../../lib/filters.js";
import { useGet } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Button, Card, Empty, Page } from "../../lib/ui.js";
import { RunGrid } from "./grid.js";
import { nameOf, shortId } from "./parts.js";
import { RunsTable } from "./table.js";

const STATES = ["QUEUED", "RUNNING", "PAUSED", "SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED"];
const ORIGINS = { ":person": "By hand", ":parent": "As a subflow" };
const HOURS = { "1h": 1, "24h": 24, "7d": 168, "30d": 720 };
const SPANS = { "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", range: "Between…" };
const FILTERS = ["flow", "state", "trigger", "label", "parent", "span", "since", "until"];

/** A time that is in the address has the browser's zone, unless it names one. */
const instant = (text) => (Date.parse(text) ? new Date(text).toISOString() : undefined);

function LabelFilter({ value = "" }) {
  function change({ target }) {
    if (target.reportValidity()) setQuery({ label: target.value });
  }
  return html`<input type="search" aria-label="Label" placeholder="Label, as key:value" key=${value}
    defaultValue=${value} pattern="[^:]+:.*" title="key:value" onChange=${change} />`;
}

function Filters({ query, flows }) {
  const set = (key) => (value) => setQuery({ [key]: value });
  const origins = [...new Set(query.flow ? flows[query.flow] : Object.values(flows).flat())].sort();
  const span = query.since || query.until ? "range" : query.span;
  const bound = (key, label) => html`<input type="datetime-local" aria-label=${label} value=${query[key] ?? ""}
    onChange=${(event) => set(key)(event.target.value)} />`;
  return html`<div class="row wrap run-filters" role="search" aria-label="Filters">
    <${Select} label="Flow" all="All flows" options=${asOptions(Object.keys(flows))} value=${query.flow}
      onChange=${(flow) => setQuery({ flow, trigger: null })} />
    <${Select} label="State" all="Any state" options=${asOptions(STATES, nameOf)} value=${query.state}
      onChange=${set("state")} />
    <${Select} label="Trigger" all="Any trigger" options=${asOptions(origins, (each) => ORIGINS[each] ?? each)}
      value=${query.trigger} onChange=${set("trigger")} />
    <${Select} label="Time" all="Any time" options=${SPANS} value=${span}
      onChange=${(chosen) => setQuery({ span: chosen, since: null, until: null })} />
    ${span === "range" && html`${bound("since", "Since")}${bound("until", "Until")}`}
    <${LabelFilter} value=${query.label} />
    ${query.parent &&
    html`<${Button} icon="X" onClick=${() => set("parent")(null)}>Started by ${shortId(query.parent)}<//>`}
    ${FILTERS.some((key) => query[key]) && html`<${Button} kind="quiet" href="/runs">Clear<//>`}
  </div>`;
}

export function RunList({ query }) {
  const { flow, state, trigger, label, parent, span } = query;
  const flows = useGet("/runs/sources", {}, { every: 10_000 }).data?.flows ?? {};
  // It is fixed when it is chosen, or the pages would start again whenever it moved.
  const recently = useMemo(() => HOURS[span] && new Date(Date.now() - HOURS[span] * 3600e3).toISOString(), [span]);
  const since = instant(query.since) ?? recently;
  const filter = { flow, state: state?.split(","), trigger, label, parent, since, until: instant(query.until) };
  const empty = FILTERS.some((key) => query[key])
    ? html`<${Empty} icon="Funnel" title="No run matches"
        actions=${html`<${Button} href="/runs">Clear the filters<//>`} />`
    : html`<${Empty} icon="ListChecks" title="No runs yet"
        actions=${html`<${Button} kind="primary" href="/flows">Choose a flow<//><${Button} href="/blueprints">Blueprints<//>`}>
        A flow of tasks has a run for each event, or when you start it. A pipeline shows its progress on its own page.
      <//>`;
  return html`<${Page} title="Runs" subtitle="Every run of a flow of tasks, the newest first.">
    <${Filters} query=${query} flows=${flows} />
    ${flow && Object.hasOwn(flows, flow) && html`<${RunGrid} flow=${flow} />`}
    <${Card} flush><${RunsTable} filter=${filter} empty=${empty} /><//>
  <//>`;
}
