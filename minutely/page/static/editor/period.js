// A job's `period` is one word, or a word for each of some jobs in `after`. The drawing sets it on
// an edge. The job form keeps it valid while the jobs that are followed change.

import { isObject } from "./changes.js";

/**
 * Without the words for jobs that are not followed any more.
 * @param {Period} period
 * @param {(string | number)[]} after
 * @returns {Period}
 */
export function periodAmong(period, after) {
  if (!isObject(period)) return after.length ? period : null;
  const kept = Object.entries(period).filter(([key]) => after.map(String).includes(key));
  return kept.length ? Object.fromEntries(kept) : null;
}
