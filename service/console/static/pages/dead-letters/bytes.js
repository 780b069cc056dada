// A letter's bytes, as text or in hexadecimal.

import { html, useState } from "../../vendor/preact.js";
import { link, url } from "../../lib/api.js";
import { size } from "../../lib/format.js";
import { Button, Text } from "../../lib/ui.js";

const ROW = 16;
const HEX_BYTES = 4096;

const hex = (number, digits) => number.toString(16).padStart(digits, "0");
const glyph = (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·");

export const fromBase64 = (text) => Uint8Array.from(atob(text), (each) => each.charCodeAt(0));
export const asUtf8 = (bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);

function dump(bytes) {
  return Array.from({ length: Math.ceil(bytes.length / ROW) }, (_, n) => {
    const row = [...bytes.subarray(n * ROW, (n + 1) * ROW)];
    return `${hex(n * ROW, 4)}  ${row.map((each) => hex(each, 2)).join(" ").padEnd(3 * ROW)} ${row.map(glyph).join("")}`;
  }).join("\n");
}

export function Bytes({ letter: { id, startBase64, size: total, wasCorrected } }) {
  const bytes = fromBase64(startBase64);
  const text = asUtf8(bytes);
  const [isHex, setHex] = useState(/[\0-\x08]/.test(text));
  const shown = isHex ? bytes.subarray(0, HEX_BYTES) : bytes;
  const download = (part) => link(url`/dead-letters/${id}/bytes`, { part });
  return html`<section class="letter-part">
    <div class="row wrap">
      <h3>${wasCorrected ? "Bytes" : "Bytes as they arrived"}</h3>
      <small class="grow muted">${total > shown.length && total > HEX_BYTES ? `The start of ${size(total)}` : size(total)}</small>
      <${Button} small aria-pressed=${!isHex} onClick=${() => setHex(false)}>Text<//>
      <${Button} small aria-pressed=${isHex} onClick=${() => setHex(true)}>Hex<//>
      <${Button} small icon="Download" href=${download("raw")}>Download<//>
      ${wasCorrected && html`<${Button} small icon="Download" href=${download("original")}>Original<//>`}
    </div>
    <div class=${isHex ? "hex" : ""}><${Text} value=${isHex ? dump(shown) : text} /></div>
  </section>`;
}
