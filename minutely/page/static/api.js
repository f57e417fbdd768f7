// Calls the public API. Paths are relative, so the page works under any prefix.

import { Refusal } from "./errors.js";
import { parseJson } from "./json.js";
import { askForToken, session } from "./session.js";

/** @typedef {{ method: string, path: string, body?: unknown, key?: string }} Call */

const TIMEOUT_MILLISECONDS = 30_000;

/**
 * "?a=1&b=2", without the empty values, which the daemon refuses. A list repeats its name.
 * @param {Query} values
 */
export function queryOf(values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    for (const item of [value].flat()) {
      if (item || item === 0) query.append(name, String(item));
    }
  }
  return query.size ? `?${query}` : "";
}

/** @param {string} path @param {Query} [query] */
export function get(path, query = {}) {
  return call("GET", path + queryOf(query));
}

/** An Idempotency-Key. A page on plain HTTP has no `crypto.randomUUID`. */
export function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {{ key?: string }} [options] The daemon carries out calls with the same key only once.
 * @returns {Promise<any>}
 */
export async function call(method, path, body, { key } = {}) {
  const { bytes } = await send({ method, path, body, key });
  return parse(bytes);
}

/**
 * The whole answer, or a Refusal. It asks for the token when one is needed.
 * @param {Call} request
 * @returns {Promise<{ headers: Headers, bytes: ArrayBuffer }>}
 */
export async function send(request) {
  const token = session.token;
  const isWrite = request.method !== "GET";
  const silence = silenceAfter(request);
  const answer = await exchange(request).catch(() => null);
  if (!answer) throw silence;
  if (answer.status < 300) return answer;
  // Any other type of answer is a proxy's, and says nothing of what the daemon did.
  if (answer.headers.get("Content-Type") !== "application/json") throw silence;
  if (answer.status === 401) {
    const hasNewToken = token !== session.token || (await askForToken({ insist: isWrite }));
    if (hasNewToken) return send(request);
  }
  throw new Refusal(parse(answer.bytes));
}

/**
 * What it means that a call got no answer.
 * @param {Call} request
 */
function silenceAfter({ method, key }) {
  if (method === "GET") return new Refusal({ code: "unreachable" });
  return new Refusal({ code: key ? "unanswered_with_key" : "unanswered" });
}

/** @param {Call} request */
async function exchange({ method, path, body, key }) {
  const headers = new Headers();
  if (session.token) headers.set("Authorization", `Bearer ${session.token}`);
  if (key) headers.set("Idempotency-Key", key);
  const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal });
  const bytes = await response.arrayBuffer();
  return { status: response.status, headers: response.headers, bytes };
}

/** @param {ArrayBuffer} bytes */
function parse(bytes) {
  return parseJson(new TextDecoder().decode(bytes));
}
