// Trying the text on sample records or inputs.

import { html, useRef, useState } from "../../vendor/preact.js";
import { about, api } from "../../lib/api.js";
import { Code } from "../../lib/code.js";
import { count, plural, sentence } from "../../lib/format.js";
import { Badge, Button, DataTable, Failure, Notice, State, Table, Text } from "../../lib/ui.js";

const RECORDS = `# Or text: with CSV, or file: with a path.
records:
  - {id: 1, amount: 9.50}
`;
const SOURCE = `# What the source reads.
source:
  - {id: 1, amount: 9.50}
`;
const TASKS = `inputs: {}
# Tasks that reach outside are skipped, or:
# tasks: {fetch: {outputs: {code: 200}}}
`;

function example(graph) {
  if (graph?.kind === "tasks") return TASKS;
  return graph?.nodes.some((node) => node.kind === "source") ? SOURCE : RECORDS;
}

/** It lives above the tab, so that samples and results outlast a look at another. */
export function useDryRun({ file, source, graph, sample }) {
  const [typed, setTyped] = useState(() => sessionStorage.getItem(`given ${file}`) ?? sample);
  const [result, setResult] = useState({});
  const abort = useRef();
  const given = typed ?? example(graph);
  function setGiven(text) {
    if (text === given) return;
    sessionStorage.setItem(`given ${file}`, text);
    setTyped(text);
  }
  async function run() {
    if (about.readOnly) return;
    abort.current?.abort();
    const { signal } = (abort.current = new AbortController());
    setResult((last) => ({ ...last, busy: true }));
    try {
      const outcome = await api.post("/flow-files/dry-run", { file, source, given }, { signal });
      setResult({ source, given, outcome });
    } catch (error) {
      if (!signal.aborted) setResult({ error });
    }
  }
  return { ...result, isStale: result.source !== source || result.given !== given, given, setGiven, run };
}

function Section({ title, badge, children }) {
  return html`<section class="dry-section" aria-label=${title}>
    <header class="row"><h2>${title}</h2>${badge}</header>${children}
  </section>`;
}

function Sink({ sink: { name, columns, rows, count: total } }) {
  const amount = total > rows.length ? `${count(rows.length)} of ${plural(total, "row")}` : plural(total, "row");
  return html`<${Section} title=${name} badge=${html`<${Badge} tone=${total ? "good" : "idle"}>${amount}<//>`}>
    ${total > 0 && html`<${DataTable} label="Rows of ${name}" columns=${columns} rows=${rows} />`}
  <//>`;
}

const LETTER_COLUMNS = [
  { title: "Record", class: "shrink", cell: (letter) => letter.record },
  { title: "Stage", class: "shrink", cell: (letter) => letter.stage },
  {
    title: "Reason",
    cell: ({ field, reason, raw }) => html`
      <div class="lines">${field && html`<code>${field}</code> `}${reason}</div>
      <div class="mono muted lines">${raw.slice(0, 300)}</div>`,
  },
];

const TASK_COLUMNS = [
  { title: "Task", class: "shrink", cell: ({ name, values }) => name + values.map((each) => `[${each}]`).join("") },
  { title: "State", class: "shrink", cell: ({ state }) => html`<${State} state=${state} />` },
  {
    title: "Outputs",
    cell: ({ outputs, error }) => html`<div class="bad toned lines">${error}</div>
      <div class="mono lines">${outputs}</div>`,
  },
];

function Outcome({ outcome: { error, state, outputs, sinks, deadLetters, tasks, logs, notes } }) {
  const lines = logs.map(({ task, level, message }) => `${level} ${task}: ${message}`);
  return html`${error && html`<${Notice} tone="bad">${sentence(error)}<//>`}
    ${state === "NOT_STARTED" && html`<${Notice}>No run starts: the trigger's conditions do not hold.<//>`}
    ${tasks.length > 0 && html`<${Section} title="Tasks" badge=${state && html`<${State} state=${state} />`}>
      <${Table} label="Outputs of tasks" columns=${TASK_COLUMNS} rows=${tasks} />
    <//>`}
    ${sinks.map((sink) => html`<${Sink} sink=${sink} />`)}
    ${deadLetters.length > 0 && html`<${Section} title="Dead letters"
      badge=${html`<${Badge} tone="bad">${deadLetters.length}<//>`}>
      <${Table} label="Reasons" columns=${LETTER_COLUMNS} rows=${deadLetters} />
    <//>`}
    ${outputs && html`<${Section} title="Outputs"><${Text} value=${outputs} /><//>`}
    ${lines.length > 0 && html`<${Section} title="Log"><${Text} value=${lines.join("\n")} /><//>`}
    ${notes.length > 0 && html`<${Notice}>${notes.map(sentence).join("\n")}<//>`}`;
}

export function DryRunTab({ dryRun: { given, setGiven, run, busy, error, outcome, isStale } }) {
  return html`<div class="side-page stack">
    <div class="samples">
      <${Code} label="Samples" value=${given} language="yaml" onChange=${setGiven} keys=${{ "Mod-Enter": run }} />
    </div>
    <div class="row">
      <${Button} changes icon="FlaskConical" busy=${busy} onClick=${run}>Try it<//>
      <small class="grow muted">It reaches no server, and stores nothing.</small>
      ${outcome && isStale && html`<${Badge} tone="warn">Edited since<//>`}
    </div>
    <${Failure} error=${error} />
    ${outcome && html`<${Outcome} outcome=${outcome} />`}
  </div>`;
}
