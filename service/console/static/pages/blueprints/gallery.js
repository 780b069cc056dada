// Every blueprint as a card.

import { html } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { Search } from "../../lib/filters.js";
import { plural } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Badge, Button, Card, Empty, Loaded, Page } from "../../lib/ui.js";
import { FromTo } from "./parts.js";

const GROUPS = [
  { runsAtOnce: true, title: "Run at once", note: "No server, no setup." },
  { runsAtOnce: false, title: "For your own systems", note: "Each says what it needs." },
];

function Tags({ blueprints, chosen }) {
  const tags = [...new Set(blueprints.flatMap((each) => each.tags))].sort();
  return html`<div class="row wrap blueprint-tags" role="group" aria-label="Tags">
    ${["", ...tags].map((tag) => html`<${Button} small aria-pressed=${tag === chosen}
      onClick=${() => setQuery({ tag: tag === chosen ? null : tag })}>${tag || "all"}<//>`)}
  </div>`;
}

function Tile({ blueprint }) {
  return html`<li class="card blueprint-tile">
    <${FromTo} blueprint=${blueprint} />
    <h3><a href=${url`/blueprints/${blueprint.id}`}>${blueprint.title}</a></h3>
    <p class="muted grow">${blueprint.summary}</p>
    <div class="row wrap">${blueprint.tags.map((tag) => html`<${Badge}>${tag}<//>`)}</div>
  </li>`;
}

function Group({ group: { runsAtOnce, title, note }, blueprints }) {
  const members = blueprints.filter((each) => each.runsAtOnce === runsAtOnce);
  return members.length > 0 && html`<section class="stack blueprint-group">
    <div class="row wrap"><h2>${title}</h2><span class="muted">${note}</span></div>
    <ul>${members.map((each) => html`<${Tile} key=${each.id} blueprint=${each} />`)}</ul>
  </section>`;
}

function NoneFound() {
  const actions = html`<${Button} href="/blueprints">Show all blueprints<//>
    <${Button} icon="Plus" href="/editor" changes>Write your own<//>`;
  return html`<${Card}><${Empty} icon="Search" title="No blueprint matches" actions=${actions}>
    Any trigger goes with any sink, so start from the nearest one and change a line.
  <//><//>`;
}

export function Gallery({ query: { q = "", tag = "" } }) {
  const all = useGet("/blueprints");
  const matching = useGet("/blueprints", { search: q, tag }, { keep: true });
  return html`<${Page} title="Blueprints" subtitle="Working flows to start from, each with sample data and a test."
    actions=${html`<${Search} label="Search blueprints" class="blueprint-search" value=${q}
      onChange=${(text) => setQuery({ q: text })} />`}>
    ${all.data && html`<${Tags} blueprints=${all.data.results} chosen=${tag} />`}
    <${Loaded} result=${matching}>${({ results }) => html`
      <span class="unseen" role="status">${plural(results.length, "blueprint")}</span>
      ${GROUPS.map((group) => html`<${Group} group=${group} blueprints=${results} />`)}
      ${results.length === 0 && html`<${NoneFound} />`}`}
    <//>
  <//>`;
}
