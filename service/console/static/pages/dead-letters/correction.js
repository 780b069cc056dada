// Correcting a letter's record, in place or from a file.

import { html, useRef, useState } from "../../vendor/preact.js";
import { about, link, url } from "../../lib/api.js";
import { Code } from "../../lib/code.js";
import { Button, Failure } from "../../lib/ui.js";
import { asUtf8, fromBase64 } from "./bytes.js";

const RETURN = "␍";
const UNREADABLE = "\ufffd";

/** The editor would turn a carriage return into a line feed, so a symbol stands in for it. */
function editable({ record: { text }, startBase64, size }) {
  const start = fromBase64(startBase64);
  const whole = text ?? (size <= start.length && !start.includes(0) ? asUtf8(start) : null);
  return whole === null || whole.includes(RETURN) ? null : whole.replaceAll("\r", RETURN);
}

function toBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function hintFor({ form, format, header, separator }) {
  if (form === "fields") return "These are the fields as they were decoded. Only those that you change are touched.";
  if (header.length) return html`One line, under the header <code>${header.join(separator)}</code>`;
  return `The record, as ${format.toUpperCase()}.`;
}

export function Correction({ letter, actions }) {
  const { id, record } = letter;
  const original = editable(letter);
  const [text, setText] = useState(original);
  const [error, setError] = useState();
  const picker = useRef();
  const isSpoiled = record.text === null && text?.includes(UNREADABLE);
  const isReady = text !== original && !isSpoiled;
  const send = (correction) => actions.correct(id, correction).then(() => setError(), setError);
  const sendText = () => isReady && send({ text: text.replaceAll(RETURN, "\r") });
  async function sendFile({ target }) {
    const [file] = target.files;
    if (file) await send({ base64: await toBase64(file) });
    target.value = "";
  }
  return html`<section class="letter-part">
    <h3>Correct it</h3>
    ${text === null
      ? html`<p class="muted">It cannot be edited here. <a href=${link(url`/dead-letters/${id}/bytes`, { part: "record" })}>Download
          the record</a>, correct it, and replay that file.</p>`
      : html`<small class="muted lines">${hintFor(record)}</small>
          <${Code} label="Corrected record" value=${text} language=${record.format}
            onChange=${about.readOnly ? null : setText} keys=${{ "Mod-Enter": sendText }} />`}
    ${isSpoiled && html`<small class="toned warn">Some bytes are not UTF-8. Replace each ${UNREADABLE} with what it should be.</small>`}
    <${Failure} error=${error} />
    <div class="row wrap">
      ${text !== null && html`<${Button} changes kind="primary" icon="Check" disabled=${!isReady} onClick=${sendText}>Replay corrected<//>`}
      <${Button} changes icon="Upload" onClick=${() => picker.current.click()}>Replay a file<//>
      <input ref=${picker} type="file" hidden onChange=${sendFile} />
    </div>
  </section>`;
}
