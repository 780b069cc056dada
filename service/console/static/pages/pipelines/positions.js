// How far each sink has got in each stream.

import { html, useEffect, useState } from "../../vendor/preact.js";
import { about, api } from "../../lib/api.js";
import { asText, count, sentence } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { Badge, Button, Card, Empty, Loaded, Notice, Table } from "../../lib/ui.js";
import { movePositions, resetPositions } from "./position-dialogs.js";

/** The service knows them while the flow has its sinks open. Otherwise the targets are asked. */
function usePositions(flow, search) {
  const known = useGet("/positions", { flow: flow.name, search }, { every: 3000 });
  const [read, setRead] = useState({});
  const [round, setRound] = useState(0);
  const mustRead = known.data?.sinks.length === 0 && !about.readOnly;
  useEffect(() => {
    if (!mustRead) return;
    const abort = new AbortController();
    api.post("/positions/read", { flow: flow.name, search }, { signal: abort.signal })
      .then((data) => setRead({ data }), (error) => abort.signal.aborted || setRead({ error }));
    return () => abort.abort();
  }, [mustRead, search, round, flow.state]);
  return { ...(mustRead ? read : known), reload: () => (known.reload(), setRound(round + 1)) };
}

function Streams({ flow, sinks, reload }) {
  const rows = sinks.flatMap(({ sink, streams }) => streams.map((each) => ({ ...each, sink })));
  const change = ({ sink, stream, leftBy }) =>
    leftBy
      ? html`<${Button} small changes onClick=${() => movePositions(flow, { sink, from: leftBy }).then(reload)}>Take over<//>`
      : !stream.startsWith("replay:") && html`<${Button} small changes kind="quiet" icon="RotateCcw" label="Reset ${stream} of ${sink}"
          onClick=${() => resetPositions(flow, { sink, stream }).then(reload)} />`;
  const columns = [
    { title: "Sink", class: "shrink", cell: (each) => each.sink },
    {
      title: "Stream",
      class: "mono",
      cell: ({ stream, leftBy }) => html`<span class="lines">${stream}</span>
        ${leftBy && html` <${Badge} tone="warn">Left by ${leftBy}<//>`}`,
    },
    { title: "Next offset", class: "number", cell: ({ offset }) => count(asText(offset)) },
    { title: html`<span class="unseen">Actions</span>`, class: "shrink", cell: change },
  ];
  const hidden = sinks.reduce((sum, each) => sum + each.total, 0) - rows.length;
  if (!rows.length) {
    return html`<${Empty} icon="HardDrive" title="No positions to show">
      ${sinks.length
        ? "A sink stores its position in each stream together with the rows."
        : "The flow does not have its sinks open, and this token may not ask their targets."}
    <//>`;
  }
  return html`<${Table} label="Positions" columns=${columns} rows=${rows} />
    ${hidden > 0 && html`<p class="pager muted">There are ${count(hidden)} more. Search to find one.</p>`}`;
}

export function Positions({ flow }) {
  const [search, setSearch] = useState("");
  const result = usePositions(flow, search);
  const actions = html`
    <input type="search" aria-label="Search streams" placeholder="Search streams" onChange=${(event) => setSearch(event.target.value)} />
    <${Button} changes icon="ArrowRight" onClick=${() => movePositions(flow).then(result.reload)}>Move<//>
    <${Button} changes icon="RotateCcw" onClick=${() => resetPositions(flow).then(result.reload)}>Reset<//>`;
  const unread = result.data?.sinks.filter((each) => each.error) ?? [];
  return html`
    ${unread.map(({ sink, error }) => html`<${Notice} tone="bad" title="The positions of '${sink}' cannot be read">${sentence(error)}<//>`)}
    <${Card} title="Positions" actions=${actions} flush>
      <${Loaded} result=${result}>${({ sinks }) => html`<${Streams} flow=${flow} sinks=${sinks} reload=${result.reload} />`}<//>
    <//>`;
}
