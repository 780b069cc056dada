// How a flow is doing, and why.

import { html } from "../../vendor/preact.js";
import { url, withQuery } from "../../lib/api.js";
import { plural, sentence } from "../../lib/format.js";
import { Badge, Button, Notice, Time, styles } from "../../lib/ui.js";

await styles("styles/flows.css");

const FLOW_STATES = {
  running: { tone: "good", icon: "Activity", title: "Running" },
  idle: { tone: "idle", icon: "Clock", title: "Idle" },
  enabled: { tone: "idle", icon: "Clock", title: "Starting" },
  paused: { tone: "hold", icon: "CirclePause", title: "Paused" },
  disabled: { tone: "idle", icon: "Ban", title: "Disabled" },
  degraded: { tone: "bad", icon: "TriangleAlert", title: "Degraded" },
  stalled: { tone: "bad", icon: "TriangleAlert", title: "Stalled" },
  failed: { tone: "bad", icon: "CircleX", title: "Failed" },
  invalid: { tone: "bad", icon: "CircleAlert", title: "Invalid" },
};

/** The settings are not a flow, so the editor does not open them. */
export const editorOf = ({ file }) => (file === "headrace.yaml" ? null : withQuery("/editor", { file }));

export const lettersOf = ({ name }) => withQuery("/dead-letters", { flow: name });

export function pageOf(flow) {
  if (!flow.kind) return editorOf(flow);
  return flow.kind === "pipeline" ? url`/pipelines/${flow.name}` : url`/flows/${flow.name}`;
}

export function FlowState({ flow }) {
  const { tone, icon, title } = FLOW_STATES[flow.state];
  return html`<${Badge} tone=${tone} icon=${icon}>${title}<//>`;
}

function Paused({ flow }) {
  const [waiting, noun] = flow.kind === "tasks" ? [flow.queued, "run"] : [flow.lag, "event"];
  return html`<${Notice} tone="hold" title="Paused">
    ${"Someone paused it "}<${Time} at=${flow.pausedSince} />${". "}
    ${waiting ? `Waiting for it: ${plural(waiting, noun)}. ` : ""}
    ${flow.reason ? `${sentence(flow.reason)}.` : "Once it is unpaused, it goes on where it stopped."}
  <//>`;
}

/** What is wrong with the flow, each with the way to put it right. */
export function FlowNotices({ flow }) {
  const { state, reason, error, problems, failedRun } = flow;
  const edit = html`<${Button} small icon="Pencil" href=${editorOf(flow)}>Edit<//>`;
  const seeRun = html`<${Button} small href=${url`/runs/${failedRun}`}>See the run<//>`;
  return html`
    ${error &&
    html`<${Notice} tone="warn" title="The latest edit is invalid, so the earlier version is in use"
      actions=${edit}>${error}<//>`}
    ${state === "paused" && html`<${Paused} flow=${flow} />`}
    ${state === "disabled" && html`<${Notice} title="Disabled" actions=${edit}>${sentence(reason)}<//>`}
    ${state === "stalled" && html`<${Notice} tone="bad" title="Stalled">${sentence(reason)}<//>`}
    ${Object.entries(problems).map(([part, why]) =>
      html`<${Notice} tone="bad" title="Degraded: ${part}">${sentence(why)}<//>`)}
    ${failedRun && html`<${Notice} tone="bad" actions=${seeRun}>${sentence(reason)}<//>`}
  `;
}
