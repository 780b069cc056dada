// How to call a webhook. Its key stays in the service, so the example names a variable.

import { html } from "../../vendor/preact.js";
import { CopyButton, Text } from "../../lib/ui.js";

function command({ path, takesKey, signature }) {
  const credential = takesKey ? "Authorization: Bearer $KEY" : signature && `${signature.header}: $SIGNATURE`;
  return [
    `curl ${location.origin}${path}`,
    credential && `-H "${credential}"`,
    `-H 'Content-Type: application/json' -d '{"id": 1}'`,
  ].filter(Boolean).join(" \\\n  ");
}

export function Webhook(webhook) {
  const { takesKey, signature, kestraPath } = webhook;
  const notes = [
    webhook.public && "Anyone who can reach the service may call it.",
    takesKey && "KEY is the trigger's key.",
    signature &&
      `${takesKey ? "Or sign" : "Sign"} the body with HMAC ${signature.algorithm.toUpperCase()} ` +
        `in the header ${signature.header}, as the scheme ${signature.scheme} has it.`,
    kestraPath && `Kestra's address works too: ${kestraPath}`,
  ];
  return html`<div class="webhook-call">
    <${Text} value=${command(webhook)} /><${CopyButton} text=${command(webhook)} label="Copy the command" />
    <small class="muted lines">${notes.filter(Boolean).join(" ")}</small>
  </div>`;
}
