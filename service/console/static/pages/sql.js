import { html, useEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { about } from "../lib/api.js";
import { Code } from "../lib/code.js";
import { useGet } from "../lib/hooks.js";
import { setQuery } from "../lib/router.js";
import { Failure, Loaded, Page, Tabs, styles } from "../lib/ui.js";
import { kindOf } from "./connections/kinds.js";
import { useCatalog } from "./sql/catalog.js";
import { markError, quoted, sqlExtensions } from "./sql/language.js";
import { Recent, useRecent } from "./sql/recent.js";
import { Result } from "./sql/result.js";
import { useQuery } from "./sql/running.js";
import { Actions, ConnectionChoice, useReading } from "./sql/toolbar.js";
import { Tree } from "./sql/tree.js";

await styles("styles/sql.css");

const FILES = { name: "", kind: "" };
const FOR_FILES = ":files";
const EXPLAIN = /^\s*explain\b/i;
const SIDES = { tables: "Tables", recent: "Recent" };

const choose = (name) => setQuery({ connection: name || FOR_FILES });

function Workbench({ connections, connection, draft }) {
  const [text, setText] = useState(draft ?? sessionStorage.getItem("sql") ?? "");
  const [side, setSide] = useState("tables");
  const [isPlan, setIsPlan] = useState(false);
  const [catalog, query, recent] = [useCatalog(), useQuery(), useRecent()];
  const { read, controls } = useReading(connection.kind);
  const [view, latest] = [useRef(), useRef()];
  latest.current = { connection, catalog };
  const extensions = useMemo(() => sqlExtensions(connection.kind, latest), [connection.kind]);
  useEffect(() => sessionStorage.setItem("sql", text), [text]);

  async function run({ explain, format } = {}) {
    const { selection, doc } = view.current.state;
    const { from: offset, to } = selection.main.empty ? { from: 0, to: doc.length } : selection.main;
    const sql = doc.sliceString(offset, to);
    if (!sql.trim() || query.running || about.readOnly) return;
    recent.add(sql, connection.name);
    markError(view.current);
    const sent = explain && !EXPLAIN.test(sql) ? `explain ${sql}` : sql;
    setIsPlan(EXPLAIN.test(sent));
    const outcome = await query.run({ sql: sent, connection: connection.name, read }, format);
    if (outcome?.error) markError(view.current, { error: outcome.error, sql, offset });
  }
  function write(insert) {
    const changes = { from: 0, to: view.current.state.doc.length, insert };
    view.current.dispatch({ changes, selection: { anchor: insert.length } });
    view.current.focus();
  }
  function insert(name) {
    view.current.dispatch(view.current.state.replaceSelection(quoted(name, connection.kind)));
    view.current.focus();
  }
  const preview = (table) => (write(`select * from ${quoted(table, connection.kind)} limit 100`), run());

  return html`<div class="workbench">
    <aside class="card" aria-label="Tables and recent queries">
      <${Tabs} label="Side" tabs=${SIDES} current=${side} onChange=${setSide}>
        ${side === "tables"
          ? html`<${Tree} connections=${connections} current=${connection.name} catalog=${catalog}
              onChoose=${choose} onPreview=${preview} onInsert=${insert} />`
          : html`<${Recent} recent=${recent}
            onChoose=${(each) => (choose(each.connection), write(each.sql))} />`}
      <//>
    </aside>
    <section class="card query" aria-label="Query">
      <div class="row wrap">
        <${ConnectionChoice} connections=${connections} current=${connection.name}
          onChange=${choose} />${controls}
      </div>
      <${Code} label="SQL" value=${text} onChange=${setText} extensions=${extensions} viewRef=${view}
        keys=${{ "Mod-Enter": () => run() }} />
      <${Actions} isRunning=${Boolean(query.running)} isEmpty=${!text.trim()}
        onRun=${run} onCancel=${query.cancel} />
    </section>
    <section class="card result" aria-label="Result">
      <${Result} running=${query.running} outcome=${query.outcome} isPlan=${isPlan} />
    </section>
  </div>`;
}

/** `?connection=` chooses one, and `?sql=` fills the editor without running anything. */
export default function Sql({ query: { connection: wanted, sql } }) {
  return html`<${Page} fill title="SQL" subtitle="Query topics, databases and files, and download the answer.">
    <${Loaded} result=${useGet("/connections")}>${({ results }) => {
      const connections = results.filter((each) => kindOf(each.kind).hasTables);
      const named = wanted === FOR_FILES ? FILES : connections.find((each) => each.name === wanted);
      const error = wanted && !named && { message: `there is no connection '${wanted}' that has tables` };
      return html`<${Failure} error=${error} />
        <${Workbench} connections=${connections} connection=${named ?? connections[0] ?? FILES}
          draft=${sql} />`;
    }}<//>
  <//>`;
}
