// What the service says of the text as it is typed, and showing that in place.

import * as cm from "../../vendor/codemirror.js";
import { html, useEffect, useRef, useState } from "../../vendor/preact.js";
import { about, api } from "../../lib/api.js";
import { plural, sentence } from "../../lib/format.js";
import { Button, Icon } from "../../lib/ui.js";
import { addConnection, setSecret } from "../connections/parts.js";

const QUIET_MS = 400;

/**
 * `{review, described, error, isCurrent, again}`. `described` is the last review that had a graph.
 * `kinds` maps connections to their kinds, where the text does not tell.
 * Checking Python runs it, so what is half typed is only parsed, until `again` is called.
 */
export function useReview(file, source, kinds) {
  const [result, setResult] = useState({});
  const [round, setRound] = useState(0);
  const lastRound = useRef();
  useEffect(() => {
    if (about.readOnly) return;
    const [abort, isAsked] = [new AbortController(), lastRound.current !== round];
    lastRound.current = round;
    const timer = setTimeout(async () => {
      const syntaxOnly = file.endsWith(".py") && !isAsked;
      try {
        const review = await api.post("/flow-files/check", { file, source, syntaxOnly }, { signal: abort.signal });
        for (const each of review.connections) each.kind ??= kinds?.get(each.name);
        setResult((last) => ({ source, review, syntaxOnly, described: review.graph ? review : last.described }));
      } catch (error) {
        if (!abort.signal.aborted) setResult((last) => ({ source, error, described: last.described }));
      }
    }, isAsked ? 0 : QUIET_MS);
    return () => (clearTimeout(timer), abort.abort());
  }, [file, source, round]);
  return { ...result, isCurrent: result.source === source, again: () => setRound((n) => n + 1) };
}

/** The service counts characters, and JavaScript the halves of some. */
export function positionOf({ doc }, number, column = 1) {
  const line = doc.line(Math.min(number, doc.lines));
  return line.from + [...line.text].slice(0, column - 1).join("").length;
}

export function showProblems(view, problems) {
  const diagnostics = problems.map(({ severity, message, line, column, endColumn }) => {
    const [from, to] = [column, endColumn].map((each) => positionOf(view.state, line, each));
    return { severity, message: sentence(message), from, to: Math.max(from, to) };
  });
  view.dispatch(cm.setDiagnostics(view.state, diagnostics));
}

function Cure({ problem: { connection, secret }, review, onCured }) {
  const kind = review.connections.find(({ name }) => name === connection)?.kind;
  async function cure() {
    if (await (secret ? setSecret(secret) : addConnection({ name: connection, kind }))) onCured();
  }
  if (!connection && !secret) return null;
  return html`<${Button} small changes icon=${secret ? "KeyRound" : "Plus"} onClick=${cure}>
    ${secret ? "Set secret" : "Add connection"}
  <//>`;
}

/** Beside a button that puts it right, the other ways to do so are left to the tooltip. */
function wording({ message, connection, secret }) {
  if (secret) return `The secret ${secret} is not set.`;
  const meant = message.match(/; did you mean '.*?'\?/)?.[0] ?? ".";
  return connection ? `There is no connection '${connection}'${meant}` : sentence(message);
}

function verdict({ review, error, syntaxOnly }) {
  if (about.readOnly) return ["idle", "Lock", "This token can only read."];
  if (error) return ["warn", "TriangleAlert", `Not checked. ${sentence(error.message)}`];
  if (!review) return ["idle", "CircleDashed", "Checking"];
  const errors = review.problems.filter(({ severity }) => severity === "error").length;
  if (errors) return ["bad", "CircleAlert", plural(errors, "error")];
  if (syntaxOnly) return ["idle", "Check", "The syntax is right"];
  return ["good", "CircleCheck", review.flow ? "Valid" : "A module, with no flow of its own"];
}

export function Problems({ checked, hint, goTo }) {
  const [tone, icon, text] = verdict(checked);
  const { review, syntaxOnly, again } = checked;
  return html`<footer class="problems">
    ${review?.problems.length > 0 && html`<ul aria-label="Problems">
      ${review.problems.map((problem) => html`<li class="row ${problem.severity === "error" ? "bad" : "warn"}">
        <button type="button" class="grow" onClick=${() => goTo(problem.line, problem.column)}>
          <span class="toned mono">Line ${problem.line}</span><span class="lines">${wording(problem)}</span>
        </button>
        <${Cure} problem=${problem} review=${review} onCured=${again} />
      </li>`)}
    </ul>`}
    <div class="row verdict">
      <span class="row toned ${tone}" role="status"><${Icon} name=${icon} />${text}</span>
      ${syntaxOnly && review?.valid && html`<${Button} small kind="quiet" onClick=${again}>Load and check it<//>`}
      <small class="grow muted clip">${hint}</small>
    </div>
  </footer>`;
}
