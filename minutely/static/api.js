// The public API. URLs are relative, so the page works under any path prefix.

import { h, modal } from "./dom.js";

export class Refusal extends Error {
  constructor({ error, field }, status) {
    super(error);
    Object.assign(this, { field, status });
  }
}

export const isOutage = (error) => error instanceof Refusal && (!error.status || error.status >= 502);

export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function send(method, path, body) {
  const token = sessionStorage.getItem("minutely-token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(20000) })
    .catch(() => null);
  const isJson = response?.headers.get("Content-Type") === "application/json";
  const unreachable = { error: "The daemon cannot be reached." };
  const refusal = response?.ok ? null : new Refusal(isJson ? await response.json() : unreachable, response?.status);
  const banner = document.querySelector("#offline");
  banner.hidden = !isOutage(refusal);
  banner.textContent = banner.hidden ? "" : `${refusal.message} Trying again; what you see may be out of date.`;
  if (refusal?.status === 401) {
    if (token === sessionStorage.getItem("minutely-token")) await askForToken(refusal.message);
    return send(method, path, body);
  }
  if (refusal) throw refusal;
  return response;
}

export const call = async (method, path, body) => (await send(method, path, body)).json();
export const get = (path, query = {}) => call("GET", path + queryOf(query));

let asking;
function askForToken(why) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const submit = () => sessionStorage.setItem("minutely-token", input.value.trim());
  asking ??= modal(
    { title: "Sign in", action: "Sign in", submit },
    h("label", {}, "Token", input),
    h("p.hint", {}, why.replace(/; send .*, with the one in/, ". It is in").replace(/^./, (first) => first.toUpperCase())),
  ).finally(() => (asking = null));
  return asking;
}
