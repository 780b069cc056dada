import { html, useState } from "../vendor/preact.js";
import { api } from "../lib/api.js";
import { Button, Failure, Field, Notice } from "../lib/ui.js";

/** Only an address of this service, or a link could send a person elsewhere after logging in. */
function destination(next = "/") {
  const there = URL.canParse(next, location.origin) && new URL(next, location.origin);
  return there.origin === location.origin && there.pathname !== "/login" ? there.href : "/";
}

export default function Login({ query }) {
  const [{ busy, error }, setState] = useState({});
  async function logIn(event) {
    event.preventDefault();
    setState({ busy: true });
    try {
      const { csrfToken } = await api.post("/login", { token: event.target.token.value });
      localStorage.setItem("csrf", csrfToken);
      location.replace(destination(query.next));
    } catch (failure) {
      setState({ error: failure });
    }
  }
  const hint = html`In the project's folder, <code>headrace token</code> prints it.`;
  return html`<main class="login">
    <form class="card stack" onSubmit=${logIn}>
      <img src="/static/logo.svg" alt="" />
      <h1>Log in to Headrace</h1>
      ${!isSecureContext && html`<${Notice} tone="warn">This connection is not encrypted, so others on the network could read the token.<//>`}
      <${Field} label="Token" hint=${hint}>
        <input name="token" type="password" autocomplete="current-password" required ref=${(input) => input?.focus()} />
      <//>
      <${Failure} error=${error} />
      <${Button} type="submit" kind="primary" busy=${busy}>Log in<//>
    </form>
  </main>`;
}
