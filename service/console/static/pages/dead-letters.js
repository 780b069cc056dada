// /dead-letters: what was refused and why, by flow and reason; with ?flow=, the letters themselves.

import { html, useState } from "../vendor/preact.js";
import { url, withQuery } from "../lib/api.js";
import { count, plural } from "../lib/format.js";
import { useGet } from "../lib/hooks.js";
import { setQuery } from "../lib/router.js";
import { Badge, Button, Card, Empty, Loaded, Notice, Page } from "../lib/ui.js";
import { Causes } from "./dead-letters/causes.js";
import { Detail } from "./dead-letters/detail.js";
import { LetterList } from "./dead-letters/list.js";
import { Outcome, actionsFor } from "./dead-letters/outcome.js";

const TITLE = "Dead letters";
const ABOUT = "Records that could not be decoded, or that a stage refused. They stay until you replay or drop them.";

function None({ actions }) {
  return html`<${Card}><${Empty} icon="CircleCheck" title="No dead letters" actions=${actions}>
    When a flow meets a bad record, it writes the others and keeps that one here, with the reason.
  <//><//>`;
}

function FlowCard({ letters }) {
  const { flow, count: total, queued, causes } = letters;
  const href = withQuery("/dead-letters", { flow });
  const title = html`<a href=${href}>${flow}</a> <${Badge} tone="warn">${count(total)}<//>
    ${queued > 0 && html` <${Badge} tone="busy">${count(queued)} queued for replay<//>`}`;
  const others = total - causes.reduce((sum, each) => sum + each.count, 0);
  return html`<${Card} title=${title} actions=${html`<${Button} small href=${href}>Correct and replay<//>`} flush>
    ${total > 0 && html`<${Causes} flows=${[letters]} />`}
    ${others > 0 && html`<p class="pager muted">${plural(others, "more letter")}, for other reasons</p>`}
  <//>`;
}

function Overview() {
  const counts = useGet("/dead-letters/counts", {}, { every: 5000 });
  return html`<${Page} title=${TITLE} subtitle=${ABOUT}>
    <${Loaded} result=${counts}>${({ flows }) =>
      flows.length
        ? flows.map((each) => html`<${FlowCard} key=${each.flow} letters=${each} />`)
        : html`<${None} actions=${html`<${Button} href="/flows">See the flows<//>`} />`}<//>
  <//>`;
}

function Queued({ flows, actions }) {
  const queued = flows.reduce((sum, each) => sum + each.queued, 0);
  const deliver = flows.every((each) => !each.count) && html`<${Button} small changes onClick=${() => actions.replay({ all: true })}>Try now<//>`;
  return queued > 0 && html`<${Notice} tone="busy" actions=${deliver}>
    Queued for replay: ${plural(queued, "letter")}. They are delivered as soon as the flow can.
  <//>`;
}

function OfFlow({ flow, cause, id }) {
  const counts = useGet("/dead-letters/counts", { flow }, { every: 3000 });
  const [outcome, setOutcome] = useState();
  const actions = actionsFor(flow, (result) => {
    setOutcome(result);
    setQuery({ id: result.failures?.[0]?.id ?? (result.refused?.length ? id : null) });
    counts.reload();
  });
  const { total = 0, flows = [] } = counts.data ?? {};
  const chosen = flows.flatMap((each) => each.causes).find((each) => String(each.id) === cause);
  const [scope, many] = chosen ? [{ cause: chosen.id }, chosen.count] : [{ all: true }, total];
  const which = chosen ? `these ${count(many)}` : `all ${count(many)}`;
  const buttons = html`
    <${Button} icon="Workflow" href=${url`/pipelines/${flow.split(":")[0]}`}>The flow<//>
    ${total > 0 && html`
      <${Button} changes icon="Trash2" onClick=${() => actions.drop(scope, many)}>Drop ${which}<//>
      <${Button} changes icon="RotateCcw" kind="primary" onClick=${() => actions.replay(scope)}>Replay ${which}<//>`}`;
  return html`<${Page} title=${flow} trail=${[[TITLE, "/dead-letters"]]} actions=${buttons}
    badge=${total > 0 && html`<${Badge} tone="warn">${plural(total, "dead letter")}<//>`}>
    ${outcome && html`<${Outcome} outcome=${outcome} onClose=${() => setOutcome()} />`}
    <${Queued} flows=${flows} actions=${actions} />
    <${Loaded} result=${counts}>${() => (total === 0 ? html`<${None} />` : html`
      <${Card} flush class="letter-causes"><${Causes} flows=${flows} scope=${flow} chosen=${chosen?.id} /><//>
      <div class="letters">
        <${LetterList} flow=${flow} cause=${chosen?.id} id=${id} actions=${actions} version=${outcome} />
        ${id && html`<${Detail} key=${id} id=${id} actions=${actions} />`}
      </div>`)}<//>
  <//>`;
}

/** A link may name only the letter. */
function Finding({ id }) {
  const found = useGet(url`/dead-letters/${id}`);
  return html`<${Page} title=${TITLE}><${Loaded} result=${found}>${({ flow }) => setQuery({ flow })}<//><//>`;
}

export default function DeadLetters({ query: { flow, cause, id } }) {
  if (flow) return html`<${OfFlow} key=${flow} flow=${flow} cause=${cause} id=${id} />`;
  return id ? html`<${Finding} id=${id} />` : html`<${Overview} />`;
}
