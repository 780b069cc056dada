// The flow's graph, and what its sinks promise.

import { html } from "../../vendor/preact.js";
import { sentence } from "../../lib/format.js";
import { FlowGraph } from "../../lib/graph.js";
import { Badge, Empty, Icon } from "../../lib/ui.js";

export function GraphTab({ described, problems, isStale, line, goTo }) {
  if (!described) {
    return html`<${Empty} icon="Workflow" title="No graph yet">It appears as soon as the text is a valid flow.<//>`;
  }
  const { graph, guarantees = [], notes = [] } = described;
  const placed = graph.nodes.filter((node) => node.line && node.kind !== "lane").sort((a, b) => a.line - b.line);
  const nodeAt = (number) => (isStale ? undefined : placed.findLast((node) => node.line <= number)?.id);
  const faulty = new Set(problems.filter(({ severity }) => severity === "error").map((each) => nodeAt(each.line)));
  return html`<div class="graph-tab">
    <${FlowGraph} graph=${graph} selected=${nodeAt(line)}
      node=${({ id }) => ({ tone: faulty.has(id) ? "bad" : "" })}
      onSelect=${placed.length ? (node) => goTo(node.line) : undefined} />
    ${isStale && html`<div class="stale"><${Badge} tone="warn">Of an earlier text<//></div>`}
    ${guarantees.length + notes.length > 0 && html`<ul class="promises" aria-label="Guarantees" tabindex="0">
      ${guarantees.map(({ sink, target, promise }) => html`<li>
        <${Icon} name="ShieldCheck" class="good toned" />
        <span>
          <strong>${sink}</strong> ${target && html`<code>${target}</code> `}
          <span class="muted">${sentence(promise)}</span>
        </span>
      </li>`)}
      ${notes.map((note) => html`<li>
        <${Icon} name="Info" class="muted" />
        <span>${note.startsWith("note: ") ? sentence(note.slice(6)) : note}</span>
      </li>`)}
    </ul>`}
  </div>`;
}
