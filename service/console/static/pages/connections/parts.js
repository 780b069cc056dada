// What other pages show of connections and secrets. Each dialog gives true if it has saved.

import { html } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { open } from "../../lib/dialogs.js";
import { Button, styles } from "../../lib/ui.js";
import { ConnectionDialog } from "./form.js";
import { SecretDialog } from "./secret.js";
import { Steps, Verdict, useTrial } from "./trial.js";

await styles("styles/connections.css");

async function saving(Component, props) {
  let saved = false;
  await open(Component, { ...props, onSaved: () => (saved = true) });
  return saved;
}

export const addConnection = ({ name, kind } = {}) => saving(ConnectionDialog, { name, kind });

const editConnection = async (name) =>
  saving(ConnectionDialog, { saved: await api.get(url`/connections/${name}`) });

/** Without a name, it asks for one. */
export const setSecret = (name) => saving(SecretDialog, { name });

/** Test and Edit, and below them the steps. The children come first in the row, `actions` last. */
export function TestConnection({ name, onChange, actions, children }) {
  const { trial, error, busy, test, clear } = useTrial();
  async function edit() {
    if (!(await editConnection(name))) return;
    clear();
    onChange?.();
  }
  return html`<div class="test-connection">
    <div class="row wrap">
      ${children}
      <div class="row wrap">
        ${trial && html`<${Verdict} trial=${trial} />`}
        <${Button} small changes icon="Zap" aria-label="Test ${name}" busy=${busy}
          onClick=${() => test({ name })}>Test<//>
        <${Button} small changes icon="Pencil" aria-label="Edit ${name}" onClick=${edit}>Edit<//>
        ${actions}
      </div>
    </div>
    <${Steps} trial=${trial} error=${error} />
  </div>`;
}
