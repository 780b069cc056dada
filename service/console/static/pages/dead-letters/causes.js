// Dead letters counted by reason. Each reason leads to its letters.

import { html } from "../../vendor/preact.js";
import { withQuery } from "../../lib/api.js";
import { count } from "../../lib/format.js";
import { Button, Table, Time, styles } from "../../lib/ui.js";

await styles("styles/dead-letters.css");

/** `scope` is the flow whose page it is on, and `chosen` the reason that filters that page. */
export function Causes({ flows, scope, chosen }) {
  const rows = flows.flatMap(({ flow, causes }) => causes.map((each) => ({ ...each, flow })));
  const href = ({ flow }, cause) => withQuery("/dead-letters", { flow: scope ?? flow, cause });
  const reason = (each) => html`<span class="row">
    <a class="lines" href=${href(each, each.id)} title=${each.example} aria-current=${each.id === chosen || undefined}>
      ${each.count === 1 ? each.example : each.reason}
    </a>
    ${each.id === chosen && html`<${Button} small kind="quiet" icon="X" href=${href(each)}>Show all<//>`}
  </span>`;
  const columns = [
    { title: "Letters", class: "number shrink", cell: (each) => html`<strong>${count(each.count)}</strong>` },
    { title: "Reason", class: "cause", cell: reason },
    { title: "Column", class: "mono", cell: (each) => each.column },
    flows.length > 1 && { title: "Task", cell: (each) => each.flow.split(":")[1] },
    { title: "Stage", cell: (each) => each.stage },
    { title: "Newest", class: "shrink muted", cell: (each) => html`<${Time} at=${each.newest} />` },
  ];
  return html`<${Table} label="Reasons" columns=${columns.filter(Boolean)} rows=${rows} rowKey=${(each) => each.id}
    rowClass=${(each) => (each.id === chosen ? "chosen" : "")} />`;
}
