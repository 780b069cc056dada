// Calls to the service. Each fails with an ApiError, whose message is for people.

const PREFIX = "/api/v1";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Who is logged in: the answer to /about. */
export const about = {};

/** A tagged template that escapes each value as one step: url`/flows/${name}`. */
export function url(texts, ...values) {
  return String.raw({ raw: texts }, ...values.map(encodeURIComponent));
}

export function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((v) => [key, v]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")));
  return text ? `${path}?${text}` : path;
}

/** A number that a double would round stays as it was written. Show it with `asText`. */
function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    const source = typeof value === "number" && context?.source;
    const digits = source ? source.replace(/[eE].*|\D/g, "").replace(/^0+/, "").length : 0;
    return digits > 15 && String(value) !== source ? JSON.rawJSON(source) : value;
  });
}

async function request(method, path, { query, body, signal } = {}) {
  const headers = { "X-CSRF-Token": localStorage.getItem("csrf") ?? "" };
  if (body !== undefined && typeof body !== "string" && !(body instanceof FormData)) {
    [body, headers["Content-Type"]] = [JSON.stringify(body), "application/json"];
  }
  let response;
  try {
    response = await fetch(PREFIX + withQuery(path, query), { method, headers, body, signal });
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(0, "The service cannot be reached.");
  }
  if (response.status === 401 && location.pathname !== "/login") {
    location.assign(withQuery("/login", { next: location.pathname + location.search }));
  }
  if (!response.ok) {
    const said = await response.json().catch(() => ({}));
    throw new ApiError(response.status, said.error ?? `The service answers ${response.status}.`);
  }
  return response;
}

async function call(method, path, options) {
  const text = await (await request(method, path, options)).text();
  return text ? parseExactly(text) : null;
}

/** A body is an object, text or FormData. The options are `query` and `signal`. */
export const api = {
  get: (path, query, options) => call("GET", path, { query, ...options }),
  post: (path, body, options) => call("POST", path, { body, ...options }),
  put: (path, body, options) => call("PUT", path, { body, ...options }),
  delete: (path, query, options) => call("DELETE", path, { query, ...options }),
  bytes: async (path, query) => new Uint8Array(await (await request("GET", path, { query })).arrayBuffer()),
};

/** The address of a download, for a link. */
export const link = (path, query) => PREFIX + withQuery(path, query);

/** Save the answer to a POST as a file. */
export async function download(path, body, name, signal) {
  const blob = await (await request("POST", path, { body, signal })).blob();
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The events of a stream. It returns when the service says that they have ended. */
export async function* events(path, query, signal) {
  const { body } = await request("GET", path, { query, signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block.startsWith("event: end")) return;
      const data = block.split("\n").find((line) => line.startsWith("data: "));
      if (data) yield parseExactly(data.slice(6));
    }
  }
  throw new ApiError(0, "The service cannot be reached.");
}
