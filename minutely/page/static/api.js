// Calls the public API. Paths are relative, so the page works under any prefix.

import { Refusal } from "./errors.js";
import { parseJson } from "./json.js";
import { askForToken, session } from "./session.js";

const TIMEOUT_MILLISECONDS = 30_000;

/**
 * "?a=1&b=2", without the empty values, which the daemon refuses.
 * @param {Query} values
 */
export function queryOf(values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value || value === 0) query.set(name, String(value));
  }
  return query.size ? `?${query}` : "";
}

/** @param {string} path @param {Query} [query] */
export function get(path, query = {}) {
  return call("GET", path + queryOf(query));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const { bytes } = await send(method, path, body);
  return parse(bytes);
}

/**
 * The whole answer, or a Refusal. It asks for the token when one is needed.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<{ headers: Headers, bytes: ArrayBuffer }>}
 */
export async function send(method, path, body) {
  const token = session.token;
  const silence = new Refusal({ code: method === "GET" ? "unreachable" : "unanswered" });
  const answer = await exchange(method, path, body).catch(() => Promise.reject(silence));
  if (answer.status < 300) return answer;
  // Any other type of answer is a proxy's, and says nothing of what the daemon did.
  if (answer.headers.get("Content-Type") !== "application/json") throw silence;
  if (answer.status === 401) {
    const hasNewToken = token !== session.token || (await askForToken({ insist: method !== "GET" }));
    if (hasNewToken) return send(method, path, body);
  }
  throw new Refusal(parse(answer.bytes));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 */
async function exchange(method, path, body) {
  const response = await fetch(path, {
    method,
    headers: session.token ? { Authorization: `Bearer ${session.token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
  });
  return { status: response.status, headers: response.headers, bytes: await response.arrayBuffer() };
}

/** @param {ArrayBuffer} bytes */
function parse(bytes) {
  return parseJson(new TextDecoder().decode(bytes));
}
