// What can be done to a flow: on its own page, and as bare icons in a row of the list.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { toast } from "../../lib/dialogs.js";
import { runFlow } from "../../lib/run-dialog.js";
import { Button } from "../../lib/ui.js";
import { backfill } from "./backfill.js";
import { editorOf } from "./state.js";

export function FlowActions({ flow, onChange, compact }) {
  const { name, kind, pausedSince, state } = flow;
  const isStopped = Boolean(pausedSince) || state === "disabled";

  async function toggle() {
    await api.post(url`/flows/${name}/${pausedSince ? "unpause" : "pause"}`);
    toast(pausedSince ? `Unpaused ${name}.` : `Paused ${name}.`);
    onChange?.();
  }

  const actions = [
    flow.canBackfill && {
      title: "Backfill",
      icon: "CalendarClock",
      changes: true,
      disabled: isStopped,
      onClick: () => backfill(name, { onChange }),
    },
    kind && {
      key: "pause",
      title: pausedSince ? "Unpause" : "Pause",
      icon: pausedSince ? "Play" : "Pause",
      tone: pausedSince ? "hold" : "",
      changes: true,
      disabled: state === "disabled" && !pausedSince,
      onClick: toggle,
    },
    editorOf(flow) && { title: "Edit", icon: "Pencil", href: editorOf(flow) },
  ];
  // As a bare icon, Run would look like Unpause.
  if (flow.canRun && !(compact && pausedSince)) {
    const onClick = () => runFlow(name);
    const run = { title: "Run", icon: "Play", kind: "primary", changes: true, disabled: isStopped, onClick };
    actions.splice(compact ? Number(flow.canBackfill) : actions.length, 0, run);
  }
  return actions.filter(Boolean).map(({ title, key = title, tone = "", ...rest }) =>
    compact
      ? html`<${Button} key=${key} ...${rest} kind="quiet ${tone}" small label="${title} ${name}" />`
      : html`<${Button} key=${key} ...${rest}>${title}<//>`,
  );
}
