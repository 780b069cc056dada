// What appears above a page: dialogs and short messages.

import { html, render, useId, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { sentence } from "./format.js";
import { Button, Failure } from "./ui.js";

const CONTROLS = ":is(input:not([type=hidden]), select, textarea, button):enabled";

const toasts = Object.assign(document.createElement("div"), { className: "toasts", role: "status" });
toasts.popover = "manual";
document.body.append(toasts);

export function toast(message, tone = "good") {
  const line = document.createElement("div");
  Object.assign(line, { className: `toast ${tone}`, textContent: sentence(message) });
  toasts.append(line);
  toasts.hidePopover(); // to come above a dialog that has opened since
  toasts.showPopover();
  setTimeout(() => line.remove(), tone === "bad" ? 12_000 : 4000);
}

/**
 * It is open while it is rendered. With `onSubmit` it is a form: that gets its FormData, and the
 * dialog then closes, or shows the failure.
 */
export function Dialog({ title, submit = "Save", danger, wide, actions, onSubmit, onClose, children }) {
  const [dialog, id] = [useRef(), useId()];
  const [{ busy, error }, setState] = useState({});
  useLayoutEffect(() => {
    dialog.current.showModal();
    // The browser counts a body that scrolls as the first control.
    if (document.activeElement.matches(".dialog-body")) {
      dialog.current.querySelector(CONTROLS).focus({ preventScroll: true });
    }
  }, []);
  const close = () => dialog.current?.close();
  async function send(event) {
    event.preventDefault();
    if (busy || !onSubmit) return;
    setState({ busy: true });
    try {
      await onSubmit(new FormData(event.target));
      close();
    } catch (failure) {
      setState({ error: failure });
    }
  }
  return html`<dialog ref=${dialog} class=${wide ? "wide" : ""} aria-labelledby=${id} onClose=${onClose}>
    <form onSubmit=${send}>
      <h2 id=${id}>${title}</h2>
      <div class="dialog-body stack">${children}</div>
      <${Failure} error=${error} />
      <footer class="row">
        ${actions}<span class="grow" />
        <${Button} onClick=${close}>${onSubmit ? "Cancel" : "Close"}<//>
        ${onSubmit && html`<${Button} type="submit" changes busy=${busy} kind=${danger ? "danger" : "primary"}>${submit}<//>`}
      </footer>
    </form>
  </dialog>`;
}

/** Show a component that takes `onClose`, such as a Dialog, and wait until it has closed. */
export function open(Component, props) {
  const host = document.body.appendChild(document.createElement("div"));
  return new Promise((resolve) => {
    function onClose() {
      render(null, host);
      host.remove();
      resolve();
    }
    render(html`<${Component} ...${props} onClose=${onClose} />`, host);
  });
}

/** Ask first, and then do `onSubmit`. */
export function confirmThen({ text, ...props }, onSubmit) {
  return open(Dialog, { danger: true, ...props, onSubmit, children: html`<p>${text}</p>` });
}
