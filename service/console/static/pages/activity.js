import { html } from "../vendor/preact.js";
import { withQuery } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { usePages } from "../lib/hooks.js";
import { Badge, Button, Card, Empty, Loaded, Page, Pager, Table, Time } from "../lib/ui.js";

const COLUMNS = [
  { title: "When", class: "shrink", cell: (each) => html`<${Time} at=${each.time} exact />` },
  { title: "Who", cell: ({ user }) => html`<a href=${withQuery("/activity", { user })}>${user}</a>` },
  {
    title: "Did",
    cell: ({ action, refusal }) => html`${sentence(`${action.replaceAll("_", " ")} `)}
      ${refusal && html` <${Badge} tone="bad">${refusal}<//>`}`,
  },
  { title: "To", class: "mono", cell: (each) => each.subject },
  { title: "From", class: "shrink muted", cell: (each) => each.address },
];

export default function Activity({ query: { user } }) {
  const pages = usePages("/activity", { user, limit: 50 }, { every: 5000 });
  const actions = user && html`<${Button} icon="X" href="/activity">Only ${user}<//>`;
  return html`<${Page} title="Activity" subtitle="Who changed or ran what, here, by the API or with a command." actions=${actions}>
    <${Loaded} result=${pages}>${({ results }) => html`<${Card} flush>
      ${results.length
        ? html`<${Table} label="Activity" columns=${COLUMNS} rows=${results} rowKey=${(each) => each.id} />`
        : html`<${Empty} icon="History" title="Nothing yet" />`}
      <${Pager} pages=${pages} />
    <//>`}<//>
  <//>`;
}
