// One task run, beside the timeline: its attempts, its outputs and the end of its log.

import { html, useEffect, useRef } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { useGet } from "../../lib/hooks.js";
import { Button, Card, Facts, Loaded, State, Time } from "../../lib/ui.js";
import { replay } from "./actions.js";
import { Elapsed, runAddress, useFresh } from "./parts.js";
import { Values } from "./values.js";

const LAST_LINES = 20;

function Attempt({ attempt: { state, started, ended, error }, number }) {
  return html`<li>
    <div class="row">
      <span class="muted">${number}</span><${State} state=${state} />
      <span class="grow"><${Time} at=${started} exact /></span>
      <span class="muted"><${Elapsed} from=${started} to=${ended} /></span>
    </div>
    ${error && html`<div class="cause lines bad toned">${error}</div>`}
  </li>`;
}

function Details({ run, record: { key, state, created, ended, values, attempts, outputs } }) {
  const log = useFresh(useGet(url`/runs/${run.id}/log`, { taskRunId: key, fromEnd: true, limit: LAST_LINES }), run);
  const lines = log.data?.results.map((each) => each.message) ?? [];
  const facts = [
    ["State", html`<${State} state=${state} />`],
    ["Began", html`<${Time} at=${created} exact />`],
    ["Took", html`<${Elapsed} from=${created} to=${ended} />`],
    ["Value", values.at(-1)?.slice(0, 1000)],
  ];
  return html`<div class="stack">
    <${Facts} facts=${facts} />
    ${(attempts.length > 1 || attempts[0]?.error) && html`<section><h3>Attempts</h3>
      <ol class="attempts">${attempts.map((each, n) => html`<${Attempt} attempt=${each} number=${n + 1} />`)}</ol>
    </section>`}
    ${Object.keys(outputs).length > 0 && html`<section><h3>Outputs</h3><${Values} run=${run} values=${outputs} /></section>`}
    ${lines.length > 0 && html`<section><h3>End of its log</h3>
      <pre class="text last-lines" tabindex="0">${lines.join("\n")}</pre>
    </section>`}
    <div class="row wrap">
      <${Button} small icon="ScrollText" href=${runAddress(run.id, { tab: "log", task: key })}>Whole log<//>
      ${run.ended && html`<${Button} small changes icon="Play" onClick=${() => replay(run, key)}>Replay from here<//>`}
    </div>
  </div>`;
}

export function TaskPanel({ run, taskKey, onClose }) {
  const result = useFresh(useGet(url`/runs/${run.id}/tasks/${taskKey}`), run);
  const panel = useRef();
  useEffect(() => void panel.current.scrollIntoView({ block: "nearest" }), [Boolean(result.data)]);
  const close = html`<${Button} small kind="quiet" icon="X" label="Close the task" onClick=${onClose} />`;
  return html`<aside class="task-panel" aria-label="Task ${taskKey}" ref=${panel}>
    <${Card} title=${taskKey} actions=${close}>
      <${Loaded} result=${result}>${(record) => html`<${Details} run=${run} record=${record} />`}<//>
    <//>
  </aside>`;
}
