// One letter: why it was refused, its bytes, and what can be done with it.

import { html } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { sentence } from "../../lib/format.js";
import { useGet } from "../../lib/hooks.js";
import { Button, Card, Empty, Facts, Loaded, Notice, Time } from "../../lib/ui.js";
import { Bytes } from "./bytes.js";
import { Correction } from "./correction.js";

function Letter({ letter, actions }) {
  const { place, column, stage, sinks, time, reason, obstacle, needsOverwrite, record, notCorrectable } = letter;
  const isBarred = obstacle && !needsOverwrite;
  const facts = [
    ["Place", place],
    ["Column", column && html`<code>${column}</code>`],
    ["Stage", stage],
    ["Missed by", sinks.join(", ")],
    ["When", html`<${Time} at=${time} exact />`],
  ];
  return html`<div class="stack">
    <p class="letter-reason lines bad">${reason}</p>
    <${Facts} facts=${facts} />
    ${obstacle && html`<${Notice} tone="warn" title=${isBarred ? "It cannot be replayed" : "A replay asks first"}>
      ${sentence(obstacle)}.${needsOverwrite && " A version on the sink would make that safe."}
    <//>`}
    ${letter.size > 0 && html`<${Bytes} letter=${letter} />`}
    ${!isBarred && (record
      ? html`<${Correction} letter=${letter} actions=${actions} />`
      : html`<p class="muted">${sentence(notCorrectable)}.</p>`)}
  </div>`;
}

export function Detail({ id, actions }) {
  const found = useGet(url`/dead-letters/${id}`);
  const letter = found.data;
  if (found.error?.status === 404) {
    return html`<${Card}><${Empty} icon="Mail" title="Letter ${id} is gone">
      It has been replayed or dropped, or its record is being read again.
    <//><//>`;
  }
  const scope = letter && { ids: [letter.id] };
  const buttons = letter && html`
    <${Button} small changes icon="Trash2" onClick=${() => actions.drop(scope, 1)}>Drop<//>
    <${Button} small changes icon="RotateCcw" disabled=${letter.obstacle && !letter.needsOverwrite}
      onClick=${() => actions.replay(scope)}>Replay as it is<//>`;
  return html`<${Card} class="letter-detail" title="Letter ${id}" actions=${buttons}>
    <${Loaded} result=${found}>${() => html`<${Letter} letter=${letter} actions=${actions} />`}<//>
  <//>`;
}
