// Why something waits, was skipped or did not fire. The words are always the daemon's. The page
// only turns the names in them into links, and the next step into a button.

import { call, get } from "./api.js";
import { button, toast } from "./controls.js";
import { h } from "./dom.js";
import { link } from "./parts.js";
import { may } from "./session.js";
import { fromNow, localTime } from "./words.js";

/**
 * What became of a job's last due time, of the last one at or before `at`, or of one run.
 * @param {number | string} job
 * @param {{ at?: string, run?: number }} [which]
 * @returns {Promise<Why>}
 */
export function whyOf(job, which = {}) {
  return get(`jobs/${job}/why`, which);
}

/**
 * The whole answer, in the colour of its state, with a button for the next step.
 * @param {Why} why
 */
export function whyNotice(why) {
  const text = h("p", {}, whyText(why));
  return h(`div.why.${why.state ?? "skipped"}`, {}, text, remedyButton(why));
}

/**
 * The answer's sentences, with a link on the first mention of each run, flow and job.
 * @param {Why} why
 * @returns {Content}
 */
export function whyText(why) {
  /** @type {Content[]} */
  let pieces = [why.text];
  // The longest go first, or the job "load" would take its link out of the name "load test".
  const longestFirst = why.links.toSorted((one, other) => other.text.length - one.text.length);
  for (const { kind, id, text } of longestFirst) {
    pieces = withLink(pieces, text, `${kind}s/${id}`);
  }
  return pieces;
}

/**
 * Turns the first mention of a name into a link.
 * @param {Content[]} pieces Texts, and the links that have been made so far.
 * @param {string} name
 * @param {string} path
 */
function withLink(pieces, name, path) {
  const escaped = name.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const wholeWord = new RegExp(`(?<![\\p{L}\\d_-])${escaped}(?![\\p{L}\\d_-])`, "iu");
  for (const [index, piece] of pieces.entries()) {
    const mention = typeof piece === "string" && wholeWord.exec(piece);
    if (!mention) continue;
    const before = mention.input.slice(0, mention.index);
    const after = mention.input.slice(mention.index + mention[0].length);
    return pieces.toSpliced(index, 1, before, link(path, mention[0]), after);
  }
  return pieces;
}

/** @param {Why} why */
function remedyButton({ remedy }) {
  if (!remedy || !may("run")) return null;
  const { label, method, path, body } = remedy;
  async function apply() {
    await call(method, path.replace(/^\//, ""), body);
    toast(`Done: ${label}`);
  }
  return button(label, apply);
}

/**
 * The short reason that a run carries, for lists and drawings. It needs no request.
 * @param {Run} run
 * @returns {Content}
 */
export function reasonOf(run) {
  if (run.retry_at) return retryOf(run, run.retry_at);
  if (!run.reason) return null;
  // Splitting at a group keeps what the group matched, so every second piece names a run.
  const pieces = run.reason.split(/\b(run \d+)\b/);
  return pieces.map((piece, index) => {
    if (index % 2 === 0) return piece;
    return link(`runs/${piece.replace("run ", "")}`, piece);
  });
}

/** @param {Run} run @param {string} time */
function retryOf(run, time) {
  const previous = run.attempts.at(-1);
  const failure = previous?.reason ? `${previous.reason}; ` : "";
  const next = `attempt ${run.attempt} of ${run.max_attempts}`;
  return `${failure}${next} starts at ${localTime(time)} (${fromNow(time)})`;
}
