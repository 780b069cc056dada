// Loading and following data. A tab that is hidden asks for nothing.

import { useEffect, useRef, useState } from "../vendor/preact.js";
import { api, events } from "./api.js";

const RECONNECT_MS = 2000;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function useVisible() {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const note = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", note);
    return () => document.removeEventListener("visibilitychange", note);
  }, []);
  return visible;
}

/**
 * `{data, error, reload}` of a GET, again `every` so many ms. A null path asks for nothing. With
 * `keep`, the answer to one query stays until that to the next has come, so that a list does not flicker.
 */
export function useGet(path, query, { every, keep } = {}) {
  const key = JSON.stringify([path, query]);
  const [result, setResult] = useState({});
  const [round, setRound] = useState(0);
  const repeats = useVisible() && every;
  useEffect(() => {
    const abort = new AbortController();
    (async () => {
      while (path && !abort.signal.aborted) {
        try {
          setResult({ key, data: await api.get(path, query, { signal: abort.signal }) });
        } catch (error) {
          if (abort.signal.aborted) return;
          setResult((last) => ({ key, error, data: keep || last.key === key ? last.data : undefined }));
        }
        if (!repeats) return;
        await pause(every);
      }
    })();
    return () => abort.abort();
  }, [key, round, repeats]);
  return { ...((keep || result.key === key) && result), reload: () => setRound((n) => n + 1) };
}

/** As `useGet`, for a paged list. Give the result to a `Pager` too. */
export function usePages(path, query, options) {
  const key = JSON.stringify([path, query]);
  const [trail, setTrail] = useState({});
  const cursors = trail.key === key ? trail.cursors : [];
  const result = useGet(path, { ...query, cursor: cursors.at(-1) }, options);
  const next = result.data?.next;
  return {
    ...result,
    forward: next ? () => setTrail({ key, cursors: [...cursors, next] }) : null,
    back: cursors.length ? () => setTrail({ key, cursors: cursors.slice(0, -1) }) : null,
  };
}

/**
 * Give each event of a stream to `take`, and connect again if it breaks. `query` is a function, so
 * that it can say how far the stream had got. It starts anew when `path` or `restart` changes.
 */
export function useStream(path, take, { query, restart } = {}) {
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = { take, query };
  const visible = useVisible();
  useEffect(() => {
    const abort = new AbortController();
    (async () => {
      while (path && visible && !abort.signal.aborted) {
        try {
          for await (const event of events(path, latest.current.query?.(), abort.signal)) {
            setState((last) => (last.error || last.ended ? {} : last));
            latest.current.take(event);
          }
          return setState({ ended: true });
        } catch (error) {
          if (abort.signal.aborted) return;
          setState({ error });
          if (error.status >= 400 && error.status < 500) return;
          await pause(RECONNECT_MS);
        }
      }
    })();
    return () => abort.abort();
  }, [path, visible, restart]);
  return state;
}

/** The time in ms, which advances while `running`. */
export function useNow(every = 1000, running = true) {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = running && setInterval(() => setTick((n) => n + 1), every);
    return () => clearInterval(timer);
  }, [every, running]);
  return Date.now();
}
