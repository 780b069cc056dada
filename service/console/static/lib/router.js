// The address is the state of a page, so that any view can be linked to.

import { useEffect, useState } from "../vendor/preact.js";
import { withQuery } from "./api.js";

const here = () => location.pathname + location.search;
let shown = here();
let objection = null;

const mayLeave = (to) =>
  !objection || to.split("?")[0] === shown.split("?")[0] || confirm(objection);

export function navigate(to, { replace = false, force = false } = {}) {
  if (!force && !mayLeave(to)) return;
  history[replace ? "replaceState" : "pushState"](null, "", to);
  shown = here();
  dispatchEvent(new Event("navigated"));
}

/** Change some of the address's query. A null value removes its key. */
export function setQuery(changes) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
  navigate(withQuery(location.pathname, query), { replace: true });
}

/** While there is a question, leaving the page asks it first. */
export function useLeaveGuard(question) {
  useEffect(() => {
    objection = question;
    return () => (objection = null);
  }, [question]);
}

export function useAddress() {
  const [, setAddress] = useState(shown);
  useEffect(() => {
    const note = () => setAddress(shown);
    addEventListener("navigated", note);
    return () => removeEventListener("navigated", note);
  }, []);
  const [page, ...path] = location.pathname.slice(1).split("/").map(decodeURIComponent);
  return { page, path, query: Object.fromEntries(new URLSearchParams(location.search)) };
}

addEventListener("beforeunload", (event) => objection && event.preventDefault());
addEventListener("popstate", () => {
  if (mayLeave(here())) navigate(here(), { replace: true, force: true });
  else history.pushState(null, "", shown);
});
addEventListener("click", (event) => {
  const anchor = event.target.closest?.("a[href^='/']:not([target], [href^='/api/'], [href^='/static/'])");
  if (anchor && !(event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey)) {
    event.preventDefault();
    navigate(anchor.getAttribute("href"));
  }
});
