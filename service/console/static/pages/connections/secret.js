// The dialog that stores a secret.

import { html, useState } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { Dialog, toast } from "../../lib/dialogs.js";
import { Field } from "../../lib/ui.js";

export function SecretDialog({ name: given, onSaved, onClose }) {
  const [hasLines, setHasLines] = useState(false);
  async function save(form) {
    const name = given ?? form.get("name");
    await api.put(url`/secrets/${name}`, { value: form.get("value").replaceAll("\r\n", "\n") });
    toast(`Stored the secret ${name}.`);
    onSaved();
  }
  return html`<${Dialog} title=${given ? `Set ${given}` : "Add a secret"} onSubmit=${save} onClose=${onClose}>
    ${!given &&
    html`<${Field} label="Name" hint="Flows read it as {{ secret('NAME') }}">
      <input name="name" required maxlength="200" pattern="\\w[\\w.\\-]*" autocomplete="off"
        title="Letters, digits and _, with . or - after the first" placeholder="ORDERS_KEY" />
    <//>`}
    <${Field} label="Value" hint="It is stored in the state folder, and is never shown again.">
      ${hasLines
        ? html`<textarea name="value" class="mono" rows="6" required spellcheck=${false} autocomplete="off" />`
        : html`<input name="value" type="password" required autocomplete="new-password" />`}
    <//>
    <${Field} inline label="It has several lines, as a key does">
      <input type="checkbox" checked=${hasLines} onChange=${(event) => setHasLines(event.target.checked)} />
    <//>
  <//>`;
}
