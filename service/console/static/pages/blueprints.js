import { html } from "../vendor/preact.js";
import { styles } from "../lib/ui.js";
import { Blueprint } from "./blueprints/blueprint.js";
import { Gallery } from "./blueprints/gallery.js";

await styles("styles/blueprints.css");

export default function Blueprints({ path: [id], query }) {
  return id ? html`<${Blueprint} id=${id} />` : html`<${Gallery} query=${query} />`;
}
