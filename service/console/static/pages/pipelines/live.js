// Following a pipeline. Each event has only the samples and the rows that are new.

import { useState } from "../../vendor/preact.js";
import { url } from "../../lib/api.js";
import { useStream } from "../../lib/hooks.js";

const KEPT_SECONDS = 300;
const KEPT_ROWS = 20;

/** A stream that has connected again repeats what is known, so each list is cut where the news begins. */
const joined = (known = [], news, key) =>
  news.length ? [...known.filter((each) => each[key] < news[0][key]), ...news] : known;

function merged(last, event) {
  const history = joined(last?.history, event.history, "time");
  const sinks = event.sinks.map((sink) => {
    const known = last?.sinks.find((each) => each.name === sink.name)?.latest;
    return { ...sink, latest: joined(known, sink.latest, "number").slice(-KEPT_ROWS) };
  });
  return { ...event, sinks, history: history.filter((each) => each.time > history.at(-1).time - KEPT_SECONDS) };
}

export function useLive(name) {
  const [view, setView] = useState();
  const { error } = useStream(name && url`/pipelines/${name}/follow`, (event) => setView((last) => merged(last, event)));
  return { view, error };
}
