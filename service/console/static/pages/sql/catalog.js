// The tables and columns of connections, each asked for once.

import { useRef, useState } from "../../vendor/preact.js";
import { about, api, url } from "../../lib/api.js";

const OUR_OWN = /^(_headrace|__consumer_offsets$|__transaction_state$)/;

/** `tables` and `columns` give `{data, error}`, and with `load` they ask for what is not known yet. */
export function useCatalog() {
  const known = useRef(new Map()).current;
  const [, setRound] = useState(0);
  function get(path, load, request) {
    const key = JSON.stringify(path);
    if (load && !known.has(key) && !about.readOnly) {
      const result = {};
      known.set(key, result);
      result.loaded = request()
        .then((data) => (result.data = data), (error) => (result.error = error))
        .then(() => setRound((n) => n + 1));
    }
    return known.get(key) ?? {};
  }
  return {
    tables: (connection, load) =>
      get([connection], load, async () => {
        const { tables } = await api.post(url`/connections/${connection}/tables`);
        return tables.filter((each) => !OUR_OWN.test(each));
      }),
    columns: (connection, table, load) =>
      get([connection, table], load, async () => {
        return (await api.post(url`/connections/${connection}/columns`, { table })).columns;
      }),
    forget: () => (known.clear(), setRound((n) => n + 1)),
  };
}
