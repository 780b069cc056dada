// Every blueprint as a card.

import { html, useEffect, useRef, useState } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { plural } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Badge, Button, Card, Empty, Loaded, Page } from "../../lib/ui.js";
import { FromTo } from "./parts.js";

const TYPING_MS = 200;
const GROUPS = [
  { runsAtOnce: true, title: "Run at once", note: "No server, no setup." },
  { runsAtOnce: false, title: "For your own systems", note: "Each says what it needs." },
];

function Search({ q }) {
  const [text, setText] = useState(q);
  useEffect(() => setText(q), [q]);
  useEffect(() => {
    const timer = text !== q && setTimeout(() => setQuery({ q: text }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return html`<input type="search" class="blueprint-search" aria-label="Search blueprints" placeholder="Search"
    maxlength="200" value=${text} onInput=${(event) => setText(event.target.value)} />`;
}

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
  const filtered = useGet(q || tag ? "/blueprints" : null, { search: q, tag });
  const { data: answer, error } = q || tag ? filtered : all;
  // The last answer stays while the next is on its way, so that the cards do not flicker.
  const last = useRef();
  const data = (last.current = answer ?? last.current);
  return html`<${Page} title="Blueprints" subtitle="Working flows to start from, each with sample data and a test."
    actions=${html`<${Search} q=${q} />`}>
    ${all.data && html`<${Tags} blueprints=${all.data.results} chosen=${tag} />`}
    <${Loaded} result=${{ data, error }}>${({ results }) => html`
      <span class="unseen" role="status">${plural(results.length, "blueprint")}</span>
      ${GROUPS.map((group) => html`<${Group} group=${group} blueprints=${results} />`)}
      ${results.length === 0 && html`<${NoneFound} />`}`}
    <//>
  <//>`;
}
