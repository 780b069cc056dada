import { html } from "../vendor/preact.js";
import { RunList } from "./runs/list.js";
import { RunPage } from "./runs/run.js";

export default function Runs({ path: [id], query }) {
  return id ? html`<${RunPage} id=${id} query=${query} />` : html`<${RunList} query=${query} />`;
}
