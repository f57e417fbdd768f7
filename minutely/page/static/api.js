// Calls the public API. Paths are relative, so the page works under any prefix.

import { isRefusal, isUncertain, Refusal } from "./errors.js";
import { parseJson } from "./json.js";
import { askForToken, session } from "./session.js";

const TIMEOUT_MILLISECONDS = 30_000;

/** The names of the jobs that a save with no clear answer may have made. */
const perhapsSaved = new Set();

/**
 * "?a=1&b=2", without the empty values.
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
 * Saves a job, or several. A name that is taken may have been taken by an earlier try, and then it says so.
 * @param {string} method
 * @param {Fields | Fields[]} body
 */
export async function saveJobs(method, body) {
  const names = [body].flat().map((job) => job.name);
  try {
    return await call(method, "jobs", body);
  } catch (error) {
    if (isUncertain(error)) for (const name of names) perhapsSaved.add(name);
    const taken = isRefusal(error, "conflict", "name") && names[error.item ?? 0];
    if (!taken || !perhapsSaved.has(taken)) throw error;
    const finding = `${taken} exists now, so your earlier save probably worked. Check it under Jobs.`;
    throw new Refusal({ code: "saved_before", error: `${finding} What you changed since is not saved.` });
  }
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
