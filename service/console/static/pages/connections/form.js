// The dialog that adds or edits a connection.

import { html, useEffect, useId, useRef, useState } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";
import { Dialog, toast } from "../../lib/dialogs.js";
import { Button, Field, Icon, Notice } from "../../lib/ui.js";
import { Fields } from "./fields.js";
import { KINDS, WHOLE_URL, kindOf, kindOfUrl } from "./kinds.js";
import { Steps, Verdict, useTrial } from "./trial.js";
import { keysOf, otherKeys, partsOf, valuesOf } from "./values.js";

function KindChoice({ current, onChange }) {
  const group = useId();
  return html`<fieldset class="kinds">
    <legend class="unseen">Kind</legend>
    ${Object.entries(KINDS).map(([id, { title, icon }]) => html`<label>
      <input type="radio" class="unseen" name=${group} checked=${id === current}
        onChange=${() => onChange(id)} />
      <${Icon} name=${icon} />${title}
    </label>`)}
  </fieldset>`;
}

function Section({ section: { title, hint, fields }, ...form }) {
  const [isUsed] = useState(fields.some(({ key }) => form.initial[key]));
  return html`<details class="more" open=${isUsed}>
    <summary><${Icon} name="ChevronRight" />${title}</summary>
    <div class="stack">${hint && html`<small class="muted">${hint}</small>`}
      <${Fields} fields=${fields} ...${form} /></div>
  </details>`;
}

function OtherKeys({ keys, onDrop }) {
  return keys.length > 0 && html`<div class="row wrap muted">
    Also kept as they are:
    ${keys.map((key) => html`<span class="row other-key"><code>${key}</code>
      <${Button} kind="quiet" small icon="X" label="Do without: ${key}"
        onClick=${() => onDrop(key)} /></span>`)}
  </div>`;
}

/** `saved` is the connection as it was read. Without it, `name` and `kind` are suggestions. */
export function ConnectionDialog({ saved, onSaved, onClose, ...wanted }) {
  const before = saved?.keys ?? {};
  const [name, setName] = useState(saved?.name ?? wanted.name ?? "");
  const [kindId, setKindId] = useState(
    saved ? saved.kind || kindOfUrl(before.url) : kindOf(wanted.kind).schemes.length ? wanted.kind : "mysql",
  );
  const kind = kindOf(kindId);
  const initial = valuesOf(kind, before);
  const [values, setValues] = useState(initial);
  const [dropped, setDropped] = useState([]);
  const { trial, error, busy, test, clear } = useTrial();
  const [fields, result] = [useRef(), useRef()];
  useEffect(() => {
    if (trial || error) result.current.scrollIntoView({ block: "nearest" });
  }, [trial, error]);
  useEffect(() => void (name && fields.current.querySelector("input").focus()), []);

  function chooseKind(id, parts = {}) {
    setKindId(id);
    setValues(parts);
    clear();
  }
  function change(key, value) {
    const isPasted = key === "@host" && value.length > (values[key] ?? "").length + 1;
    const id = isPasted && value.includes("://") && (saved ? kindId : kindOfUrl(value.trim()));
    const parts = id && partsOf(kindOf(id), value);
    if (parts) return chooseKind(id, id === kindId ? { ...values, ...parts } : parts);
    setValues({ ...values, [key]: value });
    clear();
  }
  const keys = () => keysOf(kind, values, before, dropped);
  async function save() {
    await (saved
      ? api.put(url`/connections/${name}`, { keys: keys(), version: saved.version })
      : api.post("/connections", { name, keys: keys() }));
    toast(`Saved the connection ${name}.`);
    onSaved();
  }
  function testIt({ currentTarget: { form } }) {
    const needed = [...form.querySelectorAll(".connection-fields input")];
    if (needed.every((each) => each.reportValidity())) test({ name: saved?.name, keys: keys() });
  }

  const isWhole = "url" in values;
  const usable = (fields) => fields.filter(({ key }) => !(isWhole && key.startsWith("@")));
  const sections = kind.more.map((each) => ({ ...each, fields: usable(each.fields) }));
  const form = { values, initial, unset: saved?.unsetSecrets ?? [], onChange: change };
  const actions = html`<${Button} icon="Zap" changes busy=${busy} onClick=${testIt}>Test<//>
    ${trial && html`<${Verdict} trial=${trial} />`}`;
  return html`<${Dialog} title=${saved ? `Edit ${name}` : "Add a connection"} actions=${actions}
    onSubmit=${save} onClose=${onClose}>
    ${saved?.problem && html`<${Notice} tone="warn">${saved.problem}<//>`}
    ${!saved &&
    html`<${KindChoice} current=${kindId} onChange=${chooseKind} />
      <${Field} label="Name" hint="Flows refer to it as connection: ${name || "name"}">
        <input required autofocus=${!name} maxlength="100" pattern="[A-Za-z0-9][\\w.\\-]*" autocomplete="off"
          title="Letters and digits, with _ . or - after the first" value=${name}
          onInput=${(event) => setName(event.target.value)} />
      <//>`}
    <div class="stack connection-form" key=${kindId} ref=${fields}>
      <${Fields} fields=${isWhole ? [WHOLE_URL, ...usable(kind.fields)] : kind.fields} ...${form} />
      ${kindId !== "duckdb" &&
      html`<small class="row muted"><${Icon} name="Lock" />
        Passwords and keys are stored as secrets, outside headrace.yaml, and are never shown again.</small>`}
      <div>
        ${sections.filter((each) => each.fields.length)
          .map((each) => html`<${Section} section=${each} ...${form} />`)}
      </div>
      <${OtherKeys} keys=${otherKeys(kind, before).filter((key) => !dropped.includes(key))}
        onDrop=${(key) => (setDropped([...dropped, key]), clear())} />
    </div>
    <div ref=${result}><${Steps} trial=${trial} error=${error} /></div>
  <//>`;
}
