// Opening, saving, renaming and deleting files.

import { html, useState } from "../../vendor/preact.js";
import { api, withQuery } from "../../lib/api.js";
import { confirmThen, Dialog, open } from "../../lib/dialogs.js";
import { Search } from "../../lib/filters.js";
import { usePages } from "../../lib/hooks.js";
import { Badge, Button, Empty, Field, Loaded, Pager, Table } from "../../lib/ui.js";
import { Diff } from "./diff.js";

const CONTENT = "/flow-files/content";
const GONE = "The file has been deleted or renamed since you opened it.";
const MARK = "\ufeff";

export const languageOf = (file) => ({ py: "python", json: "json" })[file.split(".").at(-1)] ?? "yaml";

/** The editor knows one kind of line end, and no byte order mark. Saving puts the file's own back. */
export const forEditing = (source) => source.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");

function forSaving(text, { source = "" }) {
  if (text === forEditing(source)) return source;
  return (source.startsWith(MARK) ? MARK : "") + (source.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text);
}

export const readFile = (file) => api.get(CONTENT, { file });

const write = (stored, text) =>
  api.put(CONTENT, { file: stored.file, version: stored.version, source: forSaving(text, stored) });

/** Show a dialog, and give what `act` made of its form, or nothing if it was cancelled. */
async function outcomeOf(Component, props, act) {
  let outcome;
  await open(Component, { ...props, onSubmit: async (given) => (outcome = await act(given)) });
  return outcome;
}

function NameDialog({ file, hint, onSubmit, children, ...props }) {
  return html`<${Dialog} ...${props} onSubmit=${(form) => onSubmit(form.get("file").trim())}>
    <${Field} label="File" hint=${hint}>
      <input name="file" class="mono" defaultValue=${file} required autofocus />
    <//>
    ${children}
  <//>`;
}

function ConflictDialog({ theirs, text, onSubmit, onClose }) {
  const [merged, setMerged] = useState(text);
  const before = forEditing(theirs.source);
  const takeAll = html`<${Button} onClick=${() => setMerged(before)}>Take all of theirs<//>`;
  return html`<${Dialog} wide title="${theirs.file} has changed since you opened it" submit="Save this text"
    actions=${takeAll} onSubmit=${() => onSubmit(merged)} onClose=${onClose}>
    <p class="muted">Red lines are in the file now, and saving removes them. Green lines are yours.</p>
    <${Diff} label="The file and your text" before=${before} after=${merged} onChange=${setMerged}
      language=${languageOf(theirs.file)} />
  <//>`;
}

function saveNew(file, text, { note, prepare }) {
  const hint = "The service runs it as soon as it is saved.";
  const props = { title: "Save the flow", file, hint, children: note && html`<p>${note}</p>` };
  return outcomeOf(NameDialog, props, async (name) => {
    await prepare?.();
    return write({ file: name }, text);
  });
}

/** It gives what was saved, or nothing if the user thought better of it. So does `saveOver`. */
export async function saveFirst({ file, prepare }, text) {
  const { flow, problems } = await api.post("/flow-files/check", { file, source: text, alone: true });
  const error = problems.find(({ severity }) => severity === "error");
  if (error) throw new Error(`Not saved. Line ${error.line}: ${error.message}`);
  const suggested = flow ? `flows/${flow}.${file.split(".").at(-1)}` : file;
  const note = prepare && "The blueprint's sample files and its test are created with it.";
  return saveNew(suggested, text, { note, prepare: () => prepare?.(flow) });
}

export async function saveOver(stored, text) {
  try {
    return await write(stored, text);
  } catch (error) {
    if (error.status !== 409) throw error;
    const theirs = await readFile(stored.file).catch((failure) => {
      if (failure.status !== 404) throw failure;
    });
    if (!theirs) return saveNew(stored.file, text, { note: GONE });
    if (theirs.version === stored.version) throw error;
    return outcomeOf(ConflictDialog, { theirs, text }, (merged) => write(theirs, merged));
  }
}

export function renameFile({ file, version }) {
  const hint = "The flow keeps its id, runs and positions.";
  return outcomeOf(NameDialog, { title: "Rename the file", submit: "Rename", file, hint }, async (to) => {
    await api.post("/flow-files/rename", { file, to, version });
    return to;
  });
}

export async function deleteFile({ file, version }) {
  let isDeleted = false;
  const text = "Its flow stops. The flow's revisions, runs, positions and dead letters stay.";
  await confirmThen({ title: `Delete ${file}?`, submit: "Delete", text }, async () => {
    await api.delete(CONTENT, { file, version });
    isDeleted = true;
  });
  return isDeleted;
}

export function OpenDialog({ onClose }) {
  const [q, setQ] = useState("");
  const pages = usePages("/flow-files", { q, limit: 50 }, { keep: true });
  const link = ({ file }) => html`<a href=${withQuery("/editor", { file })} onClick=${onClose}>${file}</a>`;
  const flow = (row) => (row.error ? html`<${Badge} tone="bad" title=${row.error}>Invalid<//>` : row.flow);
  const columns = [{ title: "File", cell: link }, { title: "Flow", cell: flow }];
  const actions = html`<a class="button" href="/editor" onClick=${onClose}>New flow</a>`;
  return html`<${Dialog} title="Open a file" actions=${actions} onClose=${onClose}>
    <${Search} label="Find a file" value=${q} onChange=${setQ} />
    <${Loaded} result=${pages}>${({ results }) => results.length
      ? html`<${Table} label="Files" columns=${columns} rows=${results} /><${Pager} pages=${pages} />`
      : html`<${Empty} icon="File" title=${q ? "No file has that in its name" : "There are no files yet"} />`}<//>
  <//>`;
}
