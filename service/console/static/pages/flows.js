import { html, useEffect, useState } from "../vendor/preact.js";
import { Failure } from "../lib/ui.js";
import { FlowList } from "./flows/list.js";

/** It brings the graph and the grid, which the home page should not wait for. */
function OneFlow(props) {
  const [{ TaskFlow, error }, setLoaded] = useState({});
  useEffect(() => void import("./flows/task-flow.js").then(setLoaded, (error) => setLoaded({ error })), []);
  return TaskFlow ? html`<${TaskFlow} ...${props} />` : html`<${Failure} error=${error} />`;
}

export default function Flows({ path: [name], query }) {
  return name ? html`<${OneFlow} name=${name} query=${query} />` : html`<${FlowList} query=${query} />`;
}
