// How the state of a cell looks and reads. Each state has a sign of its own, besides its colour.

import { h } from "../dom.js";
import { stateName } from "../words.js";

/** @type {Record<string, string>} */
export const SIGNS = {
  succeeded: "✓",
  failed: "✕",
  timed_out: "T",
  lost: "?",
  cancelled: "C",
  skipped: "»",
  no_run: "○",
  running: "▸",
  queued: "Q",
  waiting: "…",
  not_needed: "–",
};

/** These states mean that a firing has ended, or has passed, without being done. */
export const TROUBLE = ["failed", "timed_out", "lost", "cancelled", "skipped", "no_run"];

// A date belongs to no time zone, so it is both read and shown as one of UTC.
const long = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  day: "numeric",
  month: "short",
  year: "numeric",
  timeZone: "UTC",
});

/** As in "Mon, 4 Jan 2027". @param {string} date */
export function dateName(date) {
  return long.format(new Date(date));
}

/** @param {string} date @param {number} days */
export function daysAfter(date, days) {
  const moved = new Date(date);
  moved.setUTCDate(moved.getUTCDate() + days);
  return moved.toISOString().slice(0, 10);
}

/** As in "failed", or "1 failed, 23 succeeded". @param {Cell | null} cell */
export function cellText(cell) {
  if (!cell) return "nothing was due";
  const parts = [];
  if (cell.counts) {
    for (const [state, count] of Object.entries(cell.counts)) {
      parts.push(`${count} ${stateName(state)}`);
    }
  } else {
    parts.push(stateName(cell.state));
  }
  const isSaid = !cell.counts && cell.state === "no_run";
  if (cell.no_run_at && !isSaid) parts.push("a firing has no run");
  return parts.join(", ");
}

/** @param {string | null} state */
export function sign(state) {
  return h(`span.cell.${state ?? "none"}`, { "aria-hidden": "true" }, state && SIGNS[state]);
}

/** Says what these states' signs mean. @param {Set<string | null>} states */
export function legendOf(states) {
  const shown = Object.keys(SIGNS).filter((state) => states.has(state));
  const entries = shown.map((state) => h("span", { key: state }, sign(state), stateName(state)));
  if (states.has("several")) {
    const several = h("span.cell.succeeded.several", { "aria-hidden": "true" }, SIGNS.succeeded);
    entries.push(h("span", { key: "several" }, several, "the worst of several firings"));
  }
  if (states.has(null)) entries.push(h("span", { key: "none" }, sign(null), "nothing was due"));
  return h("div.signs", {}, entries);
}
