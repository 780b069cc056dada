// /editor?file=flows/x.yaml, /editor?blueprint=<id>, and /editor for a new flow.

import { html, useEffect, useRef, useState } from "../vendor/preact.js";
import { api, url, withQuery } from "../lib/api.js";
import { open } from "../lib/dialogs.js";
import { navigate } from "../lib/router.js";
import { Button, Loaded, Page, styles } from "../lib/ui.js";
import { OpenDialog, readFile } from "./editor/files.js";
import { LEAVE, Workbench } from "./editor/workbench.js";

await styles("styles/editor.css");

const NEW = {
  title: "New flow",
  subtitle: html`Write it here, or <a href="/blueprints">start from a blueprint</a>.`,
  file: "flows/new_flow.yaml",
  source: `id: new_flow

inputs:
  - {id: name, type: STRING, defaults: world}

tasks:
  - id: greet
    type: log
    message: "Hello, {{ inputs.name }}"
`,
};

async function fromBlueprint(id) {
  const { title, summary, file, source, given, connections } = await api.get(url`/blueprints/${id}`);
  const kinds = new Map(connections.map(({ name, kind }) => [name, kind]));
  const prepare = (flow) => api.post(url`/blueprints/${id}/files`, { flow });
  return { title, subtitle: summary, file, source, sample: given || undefined, kinds, prepare };
}

const startOf = async ({ file, blueprint }) => (file ? readFile(file) : blueprint ? fromBlueprint(blueprint) : NEW);

export default function Editor({ query: { file, blueprint } }) {
  const address = withQuery("/editor", { file, blueprint });
  const [result, setResult] = useState({});
  const [shown, isDirty] = [useRef(), useRef(false)];
  useEffect(() => {
    if (shown.current === address) return;
    // The router takes another query for the same page, and so does not ask.
    if (isDirty.current && !confirm(LEAVE)) return navigate(shown.current, { replace: true });
    [shown.current, isDirty.current] = [address, false];
    setResult({});
    const show = (outcome) => shown.current === address && setResult(outcome);
    startOf({ file, blueprint }).then((data) => show({ data }), (error) => show({ error }));
  }, [address]);
  const named = (name) => navigate((shown.current = withQuery("/editor", { file: name })), { replace: true });
  if (result.data) return html`<${Workbench} start=${result.data} dirtyRef=${isDirty} onNamed=${named} />`;
  const actions = html`<${Button} icon="Folder" onClick=${() => open(OpenDialog)}>Open a file<//>`;
  return html`<${Page} title=${file ?? "Editor"} trail=${[["Flows", "/flows"]]} actions=${result.error && actions}>
    <${Loaded} result=${result} />
  <//>`;
}
