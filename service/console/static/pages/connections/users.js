import { html } from "../../vendor/preact.js";
import { withQuery } from "../../lib/api.js";

const MOST = 4;

/** Links to the flows that use something. An invalid flow has no page but the editor's. */
export function FlowLinks({ flows }) {
  const links = flows.slice(0, MOST)
    .map(({ name, file }) => html`<a class="in-text" href=${withQuery("/editor", { file })}>${name}</a>`);
  const rest = flows.slice(MOST).map((each) => each.name);
  return html`${links.map((link, n) => [n > 0 && ", ", link])}${rest.length > 0 &&
  html`<span title=${rest.join(", ")}>${` and ${rest.length} more`}</span>`}`;
}
