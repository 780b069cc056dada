// One file being edited.

import { html, useEffect, useMemo, useRef, useState } from "../../vendor/preact.js";
import { about, url } from "../../lib/api.js";
import { open, toast } from "../../lib/dialogs.js";
import { useGet } from "../../lib/hooks.js";
import { navigate, useLeaveGuard } from "../../lib/router.js";
import { runFlow } from "../../lib/run-dialog.js";
import { Badge, Button, Notice, Page } from "../../lib/ui.js";
import { useDryRun } from "./dry-run-tab.js";
import { deleteFile, forEditing, languageOf, OpenDialog, renameFile, saveFirst, saveOver } from "./files.js";
import { useReview } from "./review.js";
import { Schema } from "./schema.js";
import { Side } from "./side.js";
import { AT_START, goToLine, Source } from "./source.js";

export const LEAVE = "Leave without saving your changes?";

function useSaveKey(save) {
  useEffect(() => {
    function listen(event) {
      if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      if (about.readOnly || document.querySelector("dialog[open]")) return;
      save().catch((error) => toast(error.message, "bad"));
    }
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  });
}

/** What comes after saving: a pipeline that has triggers runs by itself, and is only watched. */
function Onward({ flow, graph, isNext }) {
  const isPipeline = graph.kind === "pipeline";
  const runs = !isPipeline || graph.nodes.some((node) => node.kind === "source");
  const kind = isNext ? "primary" : "";
  return html`<${Button} icon=${isPipeline ? "Activity" : "Eye"} kind=${runs ? "" : kind}
      href=${isPipeline ? url`/pipelines/${flow}` : url`/flows/${flow}`}>Watch<//>
    ${runs && html`<${Button} changes icon="Play" kind=${kind} disabled=${!isNext}
      onClick=${() => runFlow(flow)}>Run<//>`}`;
}

/** `start` is a file as it was read, or a text that has no version yet. */
export function Workbench({ start, dirtyRef, onNamed }) {
  const [stored, setStored] = useState(start);
  const [text, setText] = useState(forEditing(start.source));
  const [tab, setTab] = useState("graph");
  const [cursor, setCursor] = useState(AT_START);
  const [saving, setSaving] = useState(false);
  const view = useRef();
  const schemaData = useGet("/schema").data;
  const schema = useMemo(() => schemaData && new Schema(schemaData), [schemaData]);
  const known = useGet("/connections");
  const checked = useReview(stored.file, text, start.kinds);
  const graph = checked.described?.graph;
  const dryRun = useDryRun({ file: stored.file, source: text, graph, sample: start.sample });
  const isNew = !stored.version;
  const isDirty = (dirtyRef.current = text !== forEditing(stored.source));
  useLeaveGuard(isDirty ? LEAVE : null);

  async function save() {
    if (saving) return;
    setSaving(true);
    try {
      const saved = await (isNew ? saveFirst(start, text) : saveOver(stored, text));
      if (!saved) return;
      setStored(saved);
      setText((now) => (now === text ? forEditing(saved.source) : now)); // typing goes on meanwhile
      onNamed(saved.file);
      toast(saved.revision ? `Saved as revision ${saved.revision}.` : "Saved.");
    } finally {
      setSaving(false);
      checked.again();
    }
  }
  useSaveKey(save);

  async function rename() {
    const file = await renameFile(stored);
    if (!file) return;
    setStored({ ...stored, file });
    onNamed(file);
  }
  async function remove() {
    if (await deleteFile(stored)) navigate("/flows", { force: true });
  }
  function restore(earlier, number) {
    setText(earlier);
    toast(`Revision ${number} is in the editor. Save to run it.`);
  }
  function tryIt() {
    if (about.readOnly) return;
    setTab("dryRun");
    dryRun.run();
  }

  const needsSaving = isDirty || isNew;
  const actions = html`
    <${Button} kind="quiet" icon="Folder" label="Open a file" onClick=${() => open(OpenDialog)} />
    ${!isNew && html`<${Button} kind="quiet" changes icon="Pencil" label="Rename the file" onClick=${rename} />
      <${Button} kind="quiet" changes icon="Trash2" label="Delete the file" onClick=${remove} />`}
    <${Button} changes icon="Save" kind=${needsSaving ? "primary" : ""} busy=${saving} aria-keyshortcuts="Control+S"
      onClick=${save}>Save<//>
    ${stored.flow && graph && html`<${Onward} flow=${stored.flow} graph=${graph} isNext=${!needsSaving} />`}`;
  const connections = known.data?.results ?? [];
  return html`<${Page} fill title=${isNew ? start.title : stored.file} trail=${[["Flows", "/flows"]]}
    actions=${actions}
    badge=${needsSaving && html`<${Badge} tone="warn">Not saved<//>`} subtitle=${isNew && start.subtitle}>
    ${stored.error && (about.readOnly || stored.flow) && html`<${Notice} tone="warn"
      title=${stored.flow ? "The service runs an earlier version of this file" : "This file is invalid"}>
      ${stored.error}
    <//>`}
    <div class="editor">
      <${Source} text=${text} language=${languageOf(stored.file)} onChange=${setText}
        checked=${checked} schema=${schema}
        connections=${connections} viewRef=${view} onCursor=${setCursor} onTry=${tryIt} />
      <${Side} tab=${tab} onTab=${setTab} stored=${stored} text=${text} checked=${checked} dryRun=${dryRun}
        cursor=${cursor} known=${connections} goTo=${(line) => goToLine(view.current, line)} onRestore=${restore}
        onConnections=${() => (known.reload(), checked.again())} />
    </div>
  <//>`;
}
