// A flow's letters, the newest first, of which some can be selected.

import { html, useEffect, useState } from "../../vendor/preact.js";
import { withQuery } from "../../lib/api.js";
import { usePages } from "../../lib/hooks.js";
import { setQuery } from "../../lib/router.js";
import { Button, Card, Loaded, Pager, Time } from "../../lib/ui.js";

function Line({ letter, href, isOpen, isSelected, onToggle }) {
  const { id, place, time, column, reason, preview } = letter;
  return html`<li class=${isOpen ? "open" : ""}>
    <input type="checkbox" aria-label="Select letter ${id}" checked=${isSelected} onChange=${onToggle} />
    <a href=${href} aria-current=${isOpen || undefined}>
      <span class="row"><strong class="grow clip">${place}</strong><small class="muted"><${Time} at=${time} /></small></span>
      <span class="clip">${column && `${column}: `}${reason}</span>
      <span class="clip mono muted">${preview}</span>
    </a>
  </li>`;
}

/** It loads again when `version` changes. */
export function LetterList({ flow, cause, id, actions, version }) {
  const pages = usePages("/dead-letters", { flow, cause, limit: 25 }, { every: 5000 });
  const [selected, setSelected] = useState([]);
  const letters = pages.data?.results ?? [];
  const ids = letters.map((each) => each.id).filter((each) => selected.includes(each));
  useEffect(() => void (version && pages.reload()), [version]);
  useEffect(() => {
    if (!id && letters.length) setQuery({ id: letters[0].id });
    if (pages.data && !letters.length) pages.back?.();
  }, [pages.data]);

  const toggle = (one) => setSelected(ids.includes(one) ? ids.filter((each) => each !== one) : [...ids, one]);
  const isAll = ids.length > 0 && ids.length === letters.length;
  const title = html`<label class="row">
    <input type="checkbox" aria-label="Select this page" checked=${isAll} indeterminate=${ids.length > 0 && !isAll}
      onChange=${() => setSelected(isAll ? [] : letters.map((each) => each.id))} />
    ${ids.length ? `${ids.length} selected` : "Letters"}
  </label>`;
  const buttons = ids.length > 0 && html`
    <${Button} small changes icon="Trash2" onClick=${() => actions.drop({ ids }, ids.length)}>Drop selected<//>
    <${Button} small changes icon="RotateCcw" onClick=${() => actions.replay({ ids })}>Replay selected<//>`;
  return html`<${Card} title=${title} actions=${buttons} flush>
    <${Loaded} result=${pages}>${() => html`<ul class="letter-list" aria-label="Letters">
      ${letters.map((each) => html`<${Line} key=${each.id} letter=${each} isOpen=${String(each.id) === id}
        href=${withQuery("/dead-letters", { flow, cause, id: each.id })}
        isSelected=${ids.includes(each.id)} onToggle=${() => toggle(each.id)} />`)}
    </ul>`}<//>
    <${Pager} pages=${pages} />
  <//>`;
}
