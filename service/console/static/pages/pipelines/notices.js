// Why a pipeline is stopped or degraded, with what to do about it.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { duration, plural, sentence } from "../../lib/format.js";
import { Button, Notice, Time } from "../../lib/ui.js";
import { FlowNotices, editorOf, lettersOf } from "../flows/state.js";
import { movePositions, resetPositions } from "./position-dialogs.js";

const RECENT_SECONDS = 60;
const WORD = String.raw`(?:'[^']*'|[^\s']*[^\s'.])`;
const POSITIONS = new RegExp(String.raw`(?:run:\s)?headrace positions (move|reset) ${WORD}((?: --\w+ ${WORD})*)`, "g");
const OPTION = new RegExp(String.raw`--(\w+) (${WORD})`, "g");
const LETTERS = /with: headrace dead-letters list/;

/** The log's messages end in commands. Here each becomes a button that does the same. */
function withRemedies(flow, message) {
  const buttons = [];
  const text = message.replace(POSITIONS, (_, verb, words) => {
    const given = Object.fromEntries([...words.matchAll(OPTION)].map(([, key, value]) => [key, value.replace(/^'|'$/g, "")]));
    const [title, ask] = verb === "move" ? ["Move", movePositions] : ["Reset", resetPositions];
    buttons.push(html`<${Button} small changes onClick=${() => ask(flow, given)}>${title} positions<//>`);
    return `${verb} the positions`;
  });
  if (LETTERS.test(text) || text.includes("is set aside")) {
    buttons.push(html`<${Button} small icon="MailWarning" href=${lettersOf(flow)}>Dead letters<//>`);
  }
  return [sentence(text.replace(LETTERS, "in the dead letters")), buttons];
}

function titleOf(part, { backpressure, steps }) {
  if (part === "pipeline") {
    const isKnown = backpressure?.cause === "failing";
    return isKnown ? `Stopped at the ${backpressure.kind} '${backpressure.step}'` : "The pipeline is stopped";
  }
  const isTrigger = steps.some(({ kind, name }) => kind === "trigger" && name === part);
  return isTrigger ? `The trigger '${part}' cannot read` : `Degraded: ${part}`;
}

function Problem({ flow, view, part, message }) {
  const [text, remedies] = withRemedies(flow, message);
  const usual = html`<${Button} small icon="Plug" href="/connections">Connections<//>
    <${Button} small icon="Pencil" href=${editorOf(flow)}>Edit<//>`;
  return html`<${Notice} tone="bad" title=${titleOf(part, view)}>
    <p>${text}</p>
    <div class="row wrap remedies">
      ${remedies.length ? remedies : usual}
      <span class="muted">It tries again by itself, and goes on where it stopped.</span>
    </div>
  <//>`;
}

function LastRun({ flow, run: { state, started, ended, error, sinks } }) {
  if (state === "running") {
    const stop = () => api.post(url`/pipelines/${flow.name}/stop`);
    const actions = html`<${Button} small changes icon="Square" onClick=${stop}>Stop<//>`;
    return html`<${Notice} tone="busy" title="Running" actions=${actions}>
      Started by hand <${Time} at=${started} />. The rows commit together, at the end.
    <//>`;
  }
  const when = html`<${Time} at=${ended} />`;
  if (state === "stopped") return html`<${Notice}>The run by hand was stopped ${when}.<//>`;
  if (state === "failed") {
    const [text, remedies] = withRemedies(flow, error);
    return html`<${Notice} tone="bad" title=${html`The run by hand failed ${when}`} actions=${remedies}>${text}<//>`;
  }
  const most = (key) => Math.max(0, ...sinks.map((each) => each[key]));
  const dead = most("dead");
  const actions = dead > 0 && html`<${Button} small href=${lettersOf(flow)}>See why<//>`;
  const counts = `${plural(most("written"), "record")} written${dead ? ` and ${plural(dead, "dead letter")}` : ""}`;
  return html`<${Notice} tone=${dead ? "warn" : "good"} actions=${actions}>
    The run by hand ended ${when}: ${counts}, in ${duration(new Date(ended) - new Date(started))}.
  <//>`;
}

/** A flow that refuses every record is still running, and nothing else would say so. */
function Refusing({ flow, view: { history, deadLetters } }) {
  if (!deadLetters || !history.slice(-RECENT_SECONDS).some((each) => each.dead)) return null;
  const actions = html`<${Button} small icon="MailWarning" href=${lettersOf(flow)}>See why<//>`;
  return html`<${Notice} tone="warn" actions=${actions}>
    Records were refused in the last minute. The flow has ${plural(deadLetters, "dead letter")}.
  <//>`;
}

export function Notices({ flow, view }) {
  const problems = Object.entries(flow.problems);
  const more = problems.length - 3;
  return html`
    ${problems.slice(0, 3).map(([part, message]) => html`<${Problem} key=${part} ...${{ flow, view, part, message }} />`)}
    ${more > 0 && html`<${Notice} tone="bad">There ${more === 1 ? "is" : "are"} ${plural(more, "more problem")}.<//>`}
    <${FlowNotices} flow=${{ ...flow, problems: {} }} />
    ${view.lastRun
      ? html`<${LastRun} flow=${flow} run=${view.lastRun} />`
      : html`<${Refusing} flow=${flow} view=${view} />`}`;
}
