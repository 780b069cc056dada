// Testing a connection, and each step's result.

import { html, useEffect, useRef, useState } from "../../vendor/preact.js";
import { api } from "../../lib/api.js";
import { sentence } from "../../lib/format.js";
import { Badge, Failure, Icon } from "../../lib/ui.js";

const stepName = (name) => name[0].toUpperCase() + name.slice(1);

/** `{trial, error, busy, test, clear}`. A result that comes after `clear` is dropped. */
export function useTrial() {
  const [state, setState] = useState({});
  const running = useRef();
  useEffect(() => () => running.current?.abort(), []);
  function clear() {
    running.current?.abort();
    setState({});
  }
  async function test(body) {
    running.current?.abort();
    const { signal } = (running.current = new AbortController());
    setState({ busy: true });
    try {
      setState({ trial: await api.post("/connections/test", body, { signal }) });
    } catch (error) {
      if (!signal.aborted) setState({ error });
    }
  }
  return { ...state, test, clear };
}

export function Verdict({ trial }) {
  const failed = trial.steps.find((step) => !step.passed);
  return failed
    ? html`<${Badge} tone="bad" icon="CircleX">${stepName(failed.name)} failed<//>`
    : html`<${Badge} tone="good" icon="CircleCheck">It works<//>`;
}

function Step({ step: { name, part, passed, detail, cure } }) {
  return html`<li class=${passed ? "good" : "bad"}>
    <${Icon} name=${passed ? "CircleCheck" : "CircleX"} class="toned" />
    <span>${stepName(name)}<span class="unseen">${passed ? " passed" : " failed"}</span></span>
    <div class="lines">
      <span class=${passed ? "muted" : ""}>${part && `${part}: `}${passed ? detail : sentence(detail)}</span>
      ${cure && html`<strong>${cure}</strong>`}
    </div>
  </li>`;
}

export function Steps({ trial, error }) {
  return html`<div class="trial" role="status">
    <${Failure} error=${error} />
    ${trial &&
    html`<ol aria-label="Steps of the test">${trial.steps.map((step) => html`<${Step} step=${step} />`)}</ol>`}
  </div>`;
}
