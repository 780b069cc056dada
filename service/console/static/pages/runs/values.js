// Inputs, a trigger's variables and outputs. A stored file can be looked at, and a run's id is a link.

import { html, useState } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { Select, asOptions } from "../../lib/filters.js";
import { asText, count } from "../../lib/format.js";
import { useGet, usePages } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Button, Card, CopyButton, Loaded, Null, Pager } from "../../lib/ui.js";
import { StoredFile, isStoredFile } from "./files.js";
import { runAddress, useFresh } from "./parts.js";

const ENTRIES_AT_ONCE = 50;
const CHARACTERS = 2000;
const OPEN_LEVELS = 2;

const isNested = (value) => value !== null && typeof value === "object" && !JSON.isRawJSON?.(value);
const hasAny = (values) => Object.keys(values ?? {}).length > 0;

function Nested({ run, value, level }) {
  const size = Object.keys(value).length;
  const [isOpen, setOpen] = useState(level < OPEN_LEVELS && size <= 10);
  const noun = Array.isArray(value) ? "item" : "key";
  return html`<details open=${isOpen} onToggle=${(event) => setOpen(event.target.open)}>
    <summary class="muted">${count(size)} ${noun}${size === 1 ? "" : "s"}</summary>
    ${isOpen && html`<${Values} run=${run} values=${value} level=${level + 1} />`}
  </details>`;
}

function Value({ run, name, value, level }) {
  if (isStoredFile(value)) return html`<${StoredFile} run=${run} uri=${value} />`;
  if (name === "executionId" && /^[0-9a-f]{21}$/.test(value)) return html`<a href=${runAddress(value)}>${value}</a>`;
  if (isNested(value) && hasAny(value)) return html`<${Nested} run=${run} value=${value} level=${level} />`;
  if (value === null || value === "") return html`<${Null}>${value === null ? "null" : "empty"}<//>`;
  const text = asText(value);
  if (text.length <= CHARACTERS) return html`<span class="lines">${text}</span>`;
  return html`<span class="lines">${text.slice(0, CHARACTERS)}…</span>
    <${CopyButton} text=${text} label="Copy all ${count(text.length)} characters" />`;
}

export function Values({ run, values, level = 0 }) {
  const [most, setMost] = useState(ENTRIES_AT_ONCE);
  const names = Object.keys(values);
  const more = () => setMost(most + 4 * ENTRIES_AT_ONCE);
  return html`<dl class="values mono">
      ${names.slice(0, most).map((name) => html`<dt>${name}</dt>
        <dd><${Value} run=${run} name=${name} value=${values[name]} level=${level} /></dd>`)}
    </dl>
    ${names.length > most && html`<${Button} small kind="quiet" onClick=${more}>Show more of ${count(names.length)}<//>`}`;
}

function ValuesCard({ run, title, values, none }) {
  if (!hasAny(values)) return html`<${Card} title=${title}><p class="muted">${none}</p><//>`;
  const copy = html`<${CopyButton} text=${asText(values, 2)} label="Copy as JSON" />`;
  return html`<${Card} title=${title} actions=${copy}><${Values} run=${run} values=${values} /><//>`;
}

export function Inputs({ run }) {
  return html`<${Loaded} result=${useGet(url`/runs/${run.id}`)}>${({ inputs, trigger }) => html`
    <${ValuesCard} run=${run} title="Inputs" values=${inputs} none="It has no inputs." />
    <${ValuesCard} run=${run} title=${run.triggerId ? `Trigger ${run.triggerId}` : "Trigger"} values=${trigger}
      none=${run.triggerId ? "Its event has no variables." : "It was started by hand."} />`}<//>`;
}

function TaskOutputs({ run, only }) {
  const pages = useFresh(usePages(url`/runs/${run.id}/tasks`, { task: only, outputs: true, limit: 50 }), run);
  const filter = html`<${Select} label="Task" all="All tasks" options=${asOptions(Object.keys(run.tasks))} value=${only}
    onChange=${(value) => setQuery({ only: value, task: null })} />`;
  const none = html`<p class="muted">${pages.forward || pages.back ? "None on this page." : "No task has outputs."}</p>`;
  function sections({ results }) {
    const found = results.filter((each) => hasAny(each.outputs));
    return html`<div class="task-outputs">
      ${found.map(({ key, values, outputs }) => html`<section key=${key}>
        <h3 class="clip">
          <a href=${runAddress(run.id, { task: key })}>${key}</a>
          <span class="muted"> ${values.at(-1)?.slice(0, 200)}</span>
        </h3>
        <div><${Values} run=${run} values=${outputs} /></div>
      </section>`)}
      ${found.length === 0 && none}
    </div>`;
  }
  return html`<${Card} title="Outputs of its tasks" actions=${filter} flush>
    <${Loaded} result=${pages}>${sections}<//><${Pager} pages=${pages} />
  <//>`;
}

export function Outputs({ run, query }) {
  const { data } = useGet(run.ended && url`/runs/${run.id}`);
  return html`${hasAny(data?.outputs) &&
    html`<${ValuesCard} run=${run} title="Outputs of the flow" values=${data.outputs} />`}
    <${TaskOutputs} run=${run} only=${query.only} />`;
}
