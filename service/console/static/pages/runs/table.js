// A live, paged table of runs.

import { html } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { usePages } from "../../lib/hooks.js";
import { Empty, Loaded, Pager, State, Table, Time } from "../../lib/ui.js";
import { Elapsed, Labels, RunLink, StartedBy } from "./parts.js";

const COLUMNS = [
  { title: "Run", class: "shrink", cell: (run) => html`<${RunLink} id=${run.id} />` },
  { title: "State", class: "shrink", cell: (run) => html`<${State} state=${run.state} />` },
  { title: "Flow", class: "shrink", cell: ({ flow }) => html`<a class="plain" href=${url`/flows/${flow}`}>${flow}</a>` },
  { title: "Created", class: "shrink", cell: (run) => html`<${Time} at=${run.created} exact />` },
  { title: "Took", class: "number shrink", cell: (run) => html`<${Elapsed} from=${run.started} to=${run.ended} />` },
  { title: "Started by", class: "shrink", cell: (run) => html`<${StartedBy} run=${run} />` },
  {
    title: "Labels and error",
    class: "clip remarks",
    cell: ({ labels, error }) => html`<${Labels} labels=${labels} />
      ${error && html`<span class="bad toned" title=${error.slice(0, 1000)}>${error.slice(0, 300)}</span>`}`,
  },
];

/** `filter` is the query of GET /runs. `empty` is shown if no run matches. Put it in a flush Card. */
export function RunsTable({ filter, empty = html`<${Empty} icon="ListChecks" title="No runs yet" />` }) {
  const pages = usePages("/runs", { limit: 50, ...filter }, { every: 2000 });
  const columns = COLUMNS.filter((each) => each.title !== "Flow" || !filter?.flow);
  const none = pages.forward
    ? html`<${Empty} icon="Search" title="None among the runs searched so far">Go to the next page to search older ones.<//>`
    : empty;
  return html`<${Loaded} result=${pages}>${({ results }) => html`
    ${results.length ? html`<${Table} label="Runs" columns=${columns} rows=${results} rowKey=${(run) => run.id} />` : none}
    <${Pager} pages=${pages} />`}<//>`;
}
