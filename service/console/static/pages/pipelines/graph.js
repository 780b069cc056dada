// What passes each step: on the flow's graph, and as a table.

import { html } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { count, sentence, short, size } from "../../lib/format.js";
import { FlowGraph } from "../../lib/graph.js";
import { useGet } from "../../lib/hooks.js";
import { Badge, Card, Icon, Loaded, Table } from "../../lib/ui.js";

const LINE = 19;
const NARROW = 860;
const CAUSES = { slow: { tone: "warn", word: "Slowest" }, failing: { tone: "bad", word: "Failing" } };

const percent = (share) => `${Math.round(share * 100)}%`;
const fill = (queue) => (queue ? Math.min(1, queue.bytes / queue.capacity) : 0);
const perSecond = (rate) => `${short(rate)}/s`;

function Gauge({ label, share, text = percent(share), tone = "" }) {
  return html`<div class="gauge ${tone}">
    ${label && html`<span class="muted">${label}</span>`}
    <span class="gauge-bar"><i style=${{ width: percent(share) }} /></span><span>${text}</span>
  </div>`;
}

const Queue = ({ queue, ...rest }) => html`<${Gauge} share=${fill(queue)} text=${size(queue?.bytes ?? 0)} ...${rest} />`;

function Measures({ step, input, tone }) {
  const { kind, recordsOut, dead, lag, busy, queue } = step;
  const verb = { trigger: "read", source: "read", sink: "written" }[kind] ?? "out";
  return html`<div class="row">
      <span class="grow clip">${count(recordsOut)} <span class="muted">${verb}</span></span>
      ${dead > 0 && html`<span class="toned bad">${short(dead)} dead</span>`}
      ${lag > 0 && html`<span>${short(lag)} <span class="muted">waiting</span></span>`}
    </div>
    ${kind === "trigger"
      ? html`<${Queue} label="Queue" queue=${input} />`
      : html`<${Gauge} label="Busy" share=${busy} tone=${tone} />`}
    ${kind === "sink" && html`<${Queue} label="Queue" queue=${queue} tone=${tone} />`}`;
}

const isCause = ({ backpressure }, step) => backpressure?.step === step.name && backpressure.kind === step.kind;

function Verdict({ flow, view: { backpressure, rate } }) {
  if (!backpressure) {
    return rate > 0 && flow.state === "running" && html`<span class="muted">No backpressure: every step keeps up.</span>`;
  }
  return html`<span class="row toned ${CAUSES[backpressure.cause].tone}">
    <${Icon} name="Gauge" />${sentence(backpressure.message)}.
  </span>`;
}

export function LiveGraph({ flow, view }) {
  const graph = useGet(url`/graphs/${flow.name}`, {}, { every: 5000 });
  const steps = new Map(view.steps.map((each) => [`${{ trigger: "trigger", decode: "" }[each.kind] ?? "stage"}:${each.name}`, each]));
  const { queue: input, dead: undecoded } = steps.get(":decode");
  // Decoding has no box, so what it refuses is shown where the records come from, if that is one place.
  const readers = graph.data?.nodes.filter(({ kind }) => kind === "trigger" || kind === "source") ?? [];
  const reader = readers.length === 1 && steps.get(readers[0].id);
  if (reader) steps.set(readers[0].id, { ...reader, dead: reader.dead + undecoded });

  function node({ id, kind, name }) {
    const step = steps.get(id);
    if (!step) return {};
    const failing = kind === "trigger" && Object.hasOwn(flow.problems, name);
    const { tone, word } = failing ? CAUSES.failing : isCause(view, step) ? CAUSES[view.backpressure.cause] : {};
    const badge = word && html`<${Badge} tone=${tone}>${word}<//>`;
    return { tone, badge, content: html`<${Measures} step=${step} input=${input} tone=${tone} />` };
  }

  function edge({ source, target }) {
    const [from, to] = [steps.get(source), steps.get(target)];
    const rate = (from?.kind === "trigger" ? from.rateOut : to?.rateIn) ?? 0;
    return rate > 0 ? { tone: "busy", active: true, label: perSecond(rate) } : {};
  }

  const extraHeight = ({ kind, disabled }) => (disabled ? 0 : (kind === "sink" ? 3 : 2) * LINE + 8);
  // In a narrow window the graph runs from top to bottom.
  const lanes = innerWidth < NARROW ? view.steps.length - 2 : Math.max(view.sinks.length, flow.triggers.length);
  return html`<${Card} title="Pipeline" actions=${html`<${Verdict} flow=${flow} view=${view} />`} flush>
    <${Loaded} result=${graph}>${(data) => html`<${FlowGraph} graph=${data} node=${node} edge=${edge}
      height=${Math.min(640, 60 + 140 * lanes)} extraHeight=${extraHeight} rankGap=${76} nodeWidth=${236} />`}<//>
  <//>`;
}

export function Steps({ view }) {
  const tone = (step) => (isCause(view, step) ? CAUSES[view.backpressure.cause].tone : "");
  const number = (title, cell) => ({ title, class: "number", cell });
  const columns = [
    { title: "Step", cell: ({ name, kind }) => html`${name} ${name !== kind && html`<span class="muted">${kind}</span>`}` },
    number("In", (each) => count(each.recordsIn)),
    number("Out", (each) => count(each.recordsOut)),
    number("Dead", (each) => count(each.dead)),
    number("Rate", (each) => perSecond(each.rateOut)),
    { title: "Busy", cell: (each) => each.kind !== "trigger" && html`<${Gauge} share=${each.busy} tone=${tone(each)} />` },
    { title: "Held up", cell: (each) => ["trigger", "source"].includes(each.kind) && html`<${Gauge} share=${each.held} />` },
    { title: "Queue before it", cell: (each) => each.queue && html`<${Queue} queue=${each.queue} />` },
  ];
  const used = view.steps.filter((each) => each.name !== "replay" || each.recordsIn);
  return html`<${Card} title="Steps" flush actions=${html`<small class="muted">Rates and shares are of the last five seconds.</small>`}>
    <${Table} label="Steps" columns=${columns} rows=${used} />
  <//>`;
}
