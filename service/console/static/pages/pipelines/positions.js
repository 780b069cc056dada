// How far each sink has got in each stream.

import { html, useEffect, useState } from "../../vendor/preact.js";
import { about, api } from "../../lib/api.js";
import { Search } from "../../lib/filters.js";
import { asText, count, sentence } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { Badge, Button, Card, Empty, Loaded, Notice, Table, Time, actionsColumn } from "../../lib/ui.js";
import { movePositions, resetPositions } from "./position-dialogs.js";

/** The service knows them while the flow has its sinks open. Otherwise the targets are asked. */
function usePositions(flow, search) {
  const known = useGet("/positions", { flow: flow.name, search }, { every: 3000, keep: true });
  const [read, setRead] = useState({});
  const [round, setRound] = useState(0);
  const mustRead = flow.kind === "pipeline" && known.data?.sinks.length === 0 && !about.readOnly;
  useEffect(() => {
    if (!mustRead) return;
    const abort = new AbortController();
    api.post("/positions/read", { flow: flow.name, search }, { signal: abort.signal })
      .then((data) => setRead({ data }), (error) => abort.signal.aborted || setRead({ error }));
    return () => abort.abort();
  }, [mustRead, search, round, flow.state]);
  return { ...(mustRead ? read : known), reload: () => (known.reload(), setRound(round + 1)) };
}

/** In a flow of tasks the triggers have positions, and so has each sink of a `flow:task` with a cursor. */
function readerOf(flow, { owner, sink }) {
  if (flow.kind === "pipeline") return sink;
  return owner === flow.name ? "Its triggers" : `${owner.slice(flow.name.length + 1)} → ${sink}`;
}

function whyNone(flow, sinks) {
  if (flow.kind === "tasks") return "A trigger, or a pipeline task with a cursor, keeps how far it has read.";
  if (sinks.length) return "A sink stores its position in each stream together with the rows.";
  return "The flow does not have its sinks open, and this token may not ask their targets.";
}

/** A schedule counts in seconds. */
function Offset({ stream, offset }) {
  if (!stream.startsWith("schedule:") || !offset) return count(asText(offset));
  return html`<${Time} at=${new Date(offset * 1000).toISOString()} exact />`;
}

function Streams({ flow, sinks, reload }) {
  const rows = sinks.flatMap(({ flow: owner, sink, streams }) => streams.map((each) => ({ ...each, owner, sink })));
  const change = ({ owner, sink, stream, leftBy }) =>
    leftBy
      ? html`<${Button} small changes onClick=${() => movePositions(flow, { sink, from: leftBy }).then(reload)}>Take over<//>`
      : !stream.startsWith("replay:") && html`<${Button} small changes kind="quiet" icon="RotateCcw" label="Reset ${stream} of ${sink}"
          onClick=${() => resetPositions({ ...flow, name: owner }, { sink, stream }).then(reload)} />`;
  const columns = [
    { title: flow.kind === "tasks" ? "Read by" : "Sink", class: "shrink", cell: (each) => readerOf(flow, each) },
    {
      title: "Stream",
      class: "mono",
      cell: ({ stream, leftBy }) => html`<span class="lines">${stream}</span>
        ${leftBy && html` <${Badge} tone="warn">Left by ${leftBy}<//>`}`,
    },
    { title: "Next offset", class: "number", cell: (each) => html`<${Offset} ...${each} />` },
    actionsColumn(change),
  ];
  const hidden = sinks.reduce((sum, each) => sum + each.total, 0) - rows.length;
  if (!rows.length) {
    return html`<${Empty} icon="HardDrive" title="No positions to show">${whyNone(flow, sinks)}<//>`;
  }
  return html`<${Table} label="Positions" columns=${columns} rows=${rows} />
    ${hidden > 0 && html`<p class="pager muted">There are ${count(hidden)} more. Search to find one.</p>`}`;
}

export function Positions({ flow }) {
  const [search, setSearch] = useState("");
  const result = usePositions(flow, search);
  const actions = html`
    <${Search} label="Search streams" value=${search} onChange=${setSearch} />
    <${Button} changes icon="ArrowRight" onClick=${() => movePositions(flow).then(result.reload)}>Move<//>
    <${Button} changes icon="RotateCcw" onClick=${() => resetPositions(flow).then(result.reload)}>Reset<//>`;
  const unread = result.data?.sinks.filter((each) => each.error) ?? [];
  return html`
    ${unread.map(({ sink, error }) => html`<${Notice} tone="bad" title="The positions of '${sink}' cannot be read">${sentence(error)}<//>`)}
    <${Card} title="Positions" actions=${actions} flush>
      <${Loaded} result=${result}>${({ sinks }) => html`<${Streams} flow=${flow} sinks=${sinks} reload=${result.reload} />`}<//>
    <//>`;
}
