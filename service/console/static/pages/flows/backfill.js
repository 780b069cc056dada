// Asking for a backfill, with the instants that it would run.

import { html, useEffect, useState } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { Dialog, open, toast } from "../../lib/dialogs.js";
import { count, plural } from "../../lib/format.js";
import { Failure, Field } from "../../lib/ui.js";

const SHOWN_AT_EACH_END = 12;
const TYPING_MS = 250;
const WEEK_MS = 7 * 86_400_000;

const dayIn = (timeZone, time) => new Intl.DateTimeFormat("sv", { timeZone }).format(time);

function usePreview(path, body) {
  const [result, setResult] = useState({});
  const key = JSON.stringify(body);
  useEffect(() => {
    const abort = new AbortController();
    const ask = () =>
      api.post(`${path}/preview`, body, { signal: abort.signal }).then(
        (data) => setResult({ key, data }),
        (error) => abort.signal.aborted || setResult({ key, error }),
      );
    const timer = body.from && body.to && setTimeout(ask, TYPING_MS);
    return () => (clearTimeout(timer), abort.abort());
  }, [key]);
  return result.key === key ? result : {};
}

function Instants({ instants, runBefore, again }) {
  const hidden = instants.length - 2 * SHOWN_AT_EACH_END;
  const gap = `… ${count(hidden)} more …`;
  const shown = hidden > 1 ? instants.toSpliced(SHOWN_AT_EACH_END, hidden, gap) : instants;
  const repeats = `; ${count(runBefore)} ${again ? "in the range have run" : "left out, having run"} before`;
  return html`<p><strong>${plural(instants.length, "instant")} to run</strong>
      ${runBefore > 0 && repeats}
    </p>
    ${shown.length > 0 &&
    html`<ol class="instants mono" tabindex="0" aria-label="Instants">
      ${shown.map((each) => html`<li>${each.replace("T", " ")}</li>`)}
    </ol>`}`;
}

function Bound({ label, day, time, onChange }) {
  return html`<div class="row bound">
    <${Field} label=${label}>
      <input type="date" required value=${day} onInput=${(event) => onChange({ day: event.target.value, time })} />
    <//>
    <${Field} label=${html`<span class="unseen">${label}: </span>Time <small class="muted">optional</small>`}>
      <input type="time" value=${time} onInput=${(event) => onChange({ day, time: event.target.value })} />
    <//>
  </div>`;
}

function BackfillDialog({ flow, schedules, onClose }) {
  const [{ trigger, timezone, cron }, setSchedule] = useState(schedules[0]);
  const [from, setFrom] = useState({ day: dayIn(timezone, Date.now() - WEEK_MS), time: "" });
  const [to, setTo] = useState({ day: dayIn(timezone, Date.now()), time: "" });
  const [again, setAgain] = useState(false);
  const spelled = ({ day, time }) => (day && time ? `${day}T${time}` : day);
  const path = url`/schedules/${flow}/backfill`;
  const body = { trigger, from: spelled(from), to: spelled(to), again };
  const { data, error } = usePreview(path, body);

  async function start() {
    const { instants } = await api.post(path, body);
    if (!instants.length) throw new Error("There is no instant to run in this range.");
    toast(`Backfilling ${plural(instants.length, "instant")}.`);
  }

  return html`<${Dialog} title="Backfill ${flow}" submit="Backfill" onSubmit=${start} onClose=${onClose}>
    <p class="muted">
      Runs the past instants of <code>${cron}</code>, one at a time and the oldest first.${" "}
      Both ends count, and are in ${timezone}.
    </p>
    ${schedules.length > 1 &&
    html`<${Field} label="Schedule">
      <select value=${trigger} onChange=${(event) => setSchedule(schedules[event.target.selectedIndex])}>
        ${schedules.map((each) => html`<option value=${each.trigger}>${each.trigger}</option>`)}
      </select>
    <//>`}
    <${Bound} label="From" ...${from} onChange=${setFrom} />
    <${Bound} label="To" ...${to} onChange=${setTo} />
    <${Field} label="Also those that have run before" inline>
      <input type="checkbox" checked=${again} onChange=${(event) => setAgain(event.target.checked)} />
    <//>
    <div class="backfill-preview" aria-live="polite">
      <${Failure} error=${error} />${data && html`<${Instants} ...${data} again=${again} />`}
    </div>
  <//>`;
}

/** Of one schedule, or of any that the flow has. */
export async function backfill(flow, { trigger, onChange }) {
  const { results } = await api.get("/schedules", { flow });
  const schedules = results.filter((each) => (trigger ? each.trigger === trigger : each.kind === "schedule"));
  if (!schedules.length) throw new Error(`${flow} no longer has that schedule.`);
  open(BackfillDialog, { flow, schedules }).then(onChange);
}
