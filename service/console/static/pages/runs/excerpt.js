// The part of a log that the page holds: a range of the run's changes, with the lines in it that match.
// The service filters, so a log of any length costs the page the same.

import { useEffect, useRef, useState } from "../../vendor/preact.js";
import { api, url } from "../../lib/api.js";

const AT_ONCE = 500;
const MOST_LINES = 1500;

function appended(old, { results, after, through }) {
  if (after > old.through) return { results, after, through }; // it has fallen behind, and skips to the end
  const all = [...old.results, ...results];
  return { results: all.slice(-MOST_LINES), after: all.at(-MOST_LINES - 1)?.change ?? old.after, through };
}

function prepended(old, { results, after }) {
  const all = [...results, ...old.results];
  const through = all.length > MOST_LINES ? all[MOST_LINES].change - 1 : old.through;
  return { results: all.slice(0, MOST_LINES), after, through };
}

/** `{data, error}` and the ways to move. While it `follows`, it keeps up with the run. */
export function useExcerpt(run, filter, follows) {
  const [state, setState] = useState({});
  const pending = useRef();
  const { data } = state;

  async function load(range, merge) {
    pending.current?.abort();
    const abort = (pending.current = new AbortController());
    try {
      const query = { ...filter, ...range, limit: AT_ONCE };
      const part = await api.get(url`/runs/${run.id}/log`, query, { signal: abort.signal });
      pending.current = null;
      setState({ data: merge ? merge(data, part) : part });
    } catch (error) {
      if (abort.signal.aborted) return;
      pending.current = null;
      setState({ data, error });
    }
  }

  useEffect(() => {
    load({ fromEnd: true });
    return () => pending.current?.abort();
  }, [JSON.stringify(filter)]);
  useEffect(() => {
    if (follows && !pending.current && data?.through < run.change) load({ after: data.through, fromEnd: true }, appended);
  }, [follows, run.change, data]);
  return {
    ...state,
    toStart: () => load({}),
    earlier: data?.after > 0 && (() => load({ through: data.after, fromEnd: true }, prepended)),
    later: data?.through < run.change && (() => load({ after: data.through }, appended)),
  };
}
