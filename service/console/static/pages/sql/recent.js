// The queries that were run last. They stay in this browser, since they may hold values.

import { html, useState } from "../../vendor/preact.js";
import { about } from "../../lib/api.js";
import { Button, Empty, Time } from "../../lib/ui.js";

const MOST = 50;
const LONGEST = 20_000;

const key = () => `queries of ${about.user} in ${about.project}`;
const stored = () => JSON.parse(localStorage.getItem(key()) ?? "[]");

export function useRecent() {
  const [queries, setQueries] = useState(stored);
  function keep(list) {
    localStorage.setItem(key(), JSON.stringify(list));
    setQueries(list);
  }
  function add(sql, connection) {
    const others = stored().filter((each) => each.sql !== sql || each.connection !== connection);
    if (sql.length <= LONGEST) keep([{ sql, connection, at: new Date() }, ...others].slice(0, MOST));
  }
  return { queries, add, clear: () => keep([]) };
}

export function Recent({ recent: { queries, clear }, onChoose }) {
  if (!queries.length) {
    return html`<${Empty} icon="History" title="None yet">This browser keeps the last ${MOST}.<//>`;
  }
  return html`<ul class="recent" aria-label="Recent queries">
      ${queries.map((each) => html`<li><button type="button" onClick=${() => onChoose(each)}>
        <span class="mono">${each.sql.slice(0, 300)}</span>
        <small class="muted">${each.connection || "Files"} · <${Time} at=${each.at} /></small>
      </button></li>`)}
    </ul>
    <${Button} small kind="quiet" icon="Trash2" onClick=${clear}>Forget them<//>`;
}
