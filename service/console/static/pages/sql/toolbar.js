// The controls above and below the editor.

import { html, useState } from "../../vendor/preact.js";
import { Select, asOptions } from "../../lib/filters.js";
import { Button, Field } from "../../lib/ui.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines", parquet: "Parquet" };
const RECORDS = {
  "JSON, or by schema": {},
  "Debezium's events": { envelope: "debezium" },
  "Kafka Connect's JSON": { envelope: "connect" },
  Text: { format: "text" },
  Bytes: { format: "bytes" },
};

/** `read` is the API's, for the topics of this connection, and `controls` set it. */
export function useReading(kind) {
  const [records, setRecords] = useState(Object.keys(RECORDS)[0]);
  const [skipUndecodable, setSkips] = useState(false);
  if (kind !== "kafka") return { read: {} };
  const controls = html`
    <${Select} label="How records are read" options=${asOptions(Object.keys(RECORDS))}
      value=${records} onChange=${setRecords} />
    <${Field} inline label="Skip bad records">
      <input type="checkbox" checked=${skipUndecodable} onChange=${(event) => setSkips(event.target.checked)} />
    <//>`;
  return { read: { ...RECORDS[records], skipUndecodable }, controls };
}

export function ConnectionChoice({ connections, current, onChange }) {
  const options = { ...asOptions(connections.map(({ name }) => name)), "": "Files of the project" };
  return html`<${Select} label="Connection" options=${options} value=${current} onChange=${onChange} />`;
}

export function Actions({ isRunning, isEmpty, onRun, onCancel }) {
  const [format, setFormat] = useState("csv");
  const starts = (how) => ({ changes: true, disabled: isRunning || isEmpty, onClick: () => void onRun(how) });
  return html`<footer class="row wrap">
    ${isRunning
      ? html`<${Button} kind="danger" icon="Square" onClick=${onCancel}>Cancel<//>`
      : html`<${Button} kind="primary" icon="Play" aria-keyshortcuts="Control+Enter" ...${starts({})}>Run<//>`}
    <${Button} icon="GitBranch" ...${starts({ explain: true })}>Explain<//>
    <small class="muted grow shortcuts">Ctrl-Enter runs it, or what is selected. Ctrl-Space completes.</small>
    <div class="row">
      <${Select} label="Format" options=${FORMATS} value=${format} onChange=${setFormat} />
      <${Button} icon="Download" ...${starts({ format })}>Download<//>
    </div>
  </footer>`;
}
