// Small things that the views of runs share.

import { html, useEffect, useRef } from "../../vendor/preact.js";
import { url, withQuery } from "../../lib/api.js";
import { duration } from "../../lib/format.js";
import { useNow } from "../../lib/hooks.js";
import { Icon, STATES, styles } from "../../lib/ui.js";

await styles("styles/runs.css");

export const toneOf = (state) => STATES[state]?.[0] ?? "idle";
export const nameOf = (state) => state[0] + state.slice(1).toLowerCase();
export const ms = (time) => new Date(time).getTime();
export const runAddress = (id, query) => withQuery(url`/runs/${id}`, query);

/** The first digits of an id are its time, so the last ones tell runs apart. */
export const shortId = (id) => id.slice(-8);

export const RunLink = ({ id }) => html`<a class="mono" href=${runAddress(id)} title=${id}>${shortId(id)}</a>`;

export function StateIcon({ state }) {
  return html`<span class="row toned ${toneOf(state)}" role="img" aria-label=${nameOf(state)} title=${nameOf(state)}>
    <${Icon} name=${STATES[state][1]} class=${state === "RUNNING" ? "spin" : ""} />
  </span>`;
}

export function Elapsed({ from, to }) {
  const now = useNow(1000, Boolean(from) && !to);
  return from ? duration((to ? ms(to) : now) - ms(from)) : "–";
}

export function StartedBy({ run: { triggerId, parent, labels } }) {
  const [user, original] = [labels["system.username"], labels["system.replayOf"]];
  if (original) return html`${user}, replaying <${RunLink} id=${original} />`;
  if (parent) return html`Run <${RunLink} id=${parent} />`;
  return triggerId ? html`<span class="muted">Trigger</span> ${triggerId}` : (user ?? "A person");
}

export const ownLabels = (labels) => Object.entries(labels).filter(([key]) => !key.startsWith("system."));

export function Labels({ labels }) {
  return html`<span class="labels">
    ${ownLabels(labels).map(([key, value]) => html`<a class="label clip"
      href=${withQuery("/runs", { label: `${key}:${value}` })}><span class="muted">${key}</span> ${value}</a>`)}
  </span>`;
}

/** Load a result again whenever the run has changed, and keep the old data meanwhile. */
export function useFresh(result, run) {
  const seen = useRef(run.change);
  useEffect(() => {
    if (seen.current !== run.change) result.reload();
    seen.current = run.change;
  }, [run.change]);
  return result;
}
