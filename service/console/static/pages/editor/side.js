// The tabs beside the text.

import { html } from "../../vendor/preact.js";
import { about, url } from "../../lib/api.js";
import { useGet } from "../../lib/hooks.js";
import { Badge, Tabs } from "../../lib/ui.js";
import { ConnectionsTab } from "./connections-tab.js";
import { DryRunTab } from "./dry-run-tab.js";
import { GraphTab } from "./graph-tab.js";
import { ReferenceTab } from "./reference-tab.js";
import { RevisionsTab } from "./revisions-tab.js";

export function Side({ tab, onTab, stored, text, checked, dryRun, cursor, known, goTo, onRestore, onConnections }) {
  const { review, described } = checked;
  // A token that can only read may not have a text checked, but sees the flow as it runs.
  const running = useGet(about.readOnly && stored.flow && url`/graphs/${stored.flow}`).data;
  // A text that cannot be parsed for the moment names nothing.
  const namesAny = review?.valid || review?.connections.length || review?.secrets.length;
  const { connections = [], secrets = [] } = (namesAny ? review : described) ?? {};
  const missing = [...connections, ...secrets].filter((each) => !each.present).length;
  const tabs = {
    graph: "Graph",
    reference: "Reference",
    ...(!about.readOnly && {
      dryRun: "Dry run",
      connections: html`Connections${missing > 0 && html`<${Badge} tone="bad">${missing}<//>`}`,
    }),
    revisions: "Revisions",
  };
  const panels = {
    graph: html`<${GraphTab} described=${running ? { graph: running } : described}
      problems=${review?.problems ?? []}
      isStale=${!running && review !== described} line=${cursor.line} goTo=${goTo} />`,
    reference: html`<${ReferenceTab} plugin=${cursor.plugin} />`,
    dryRun: html`<${DryRunTab} dryRun=${dryRun} />`,
    connections: html`<${ConnectionsTab} connections=${connections} secrets=${secrets} known=${known}
      onChange=${onConnections} />`,
    revisions: html`<${RevisionsTab} key=${stored.version}
      flow=${stored.flow ?? (stored.version && described?.flow)}
      text=${text} onRestore=${onRestore} />`,
  };
  return html`<section class="card editor-side">
    <${Tabs} label="About the flow" tabs=${tabs} current=${tab} onChange=${onTab}>${panels[tab]}<//>
  </section>`;
}
