// What the daemon says of a schedule before it is saved.

import { get } from "../api.js";
import { h } from "../dom.js";
import { messageOf } from "../errors.js";
import { wallTime } from "../words.js";

/**
 * The schedule in words, with its next times.
 * @param {Fields} job
 * @returns {Promise<Content>}
 */
export async function previewOf({ cron, timezone, starts, ends, except }) {
  if (!cron) return h("strong", {}, "It has no time of its own, and needs a job to follow.");
  try {
    /** @type {{ description: string | null, next: string[] }} */
    const { description, next } = await get("schedule", { cron, timezone, starts, ends, except });
    const times = next.map((time) => h("li", {}, `${wallTime(time)} (${offsetOf(time)})`));
    const isOver = !next.length && (await hasPassed({ cron, timezone }));
    return [h("strong", {}, description), h("ol", {}, times), isOver && "That time has passed."];
  } catch (error) {
    return h("p.problem", {}, messageOf(error));
  }
}

/**
 * Whether this is a one-off job whose time is not still to come.
 * @param {Fields} job
 */
export async function hasPassed({ cron, timezone }) {
  if (!/@at\b/i.test(cron ?? "")) return false;
  const { next } = await get("schedule", { cron, timezone });
  return next.length === 0;
}

/** @param {string} iso */
function offsetOf(iso) {
  const offset = iso.slice("2030-01-01T00:00:00".length);
  return offset === "+00:00" ? "UTC" : `UTC${offset}`;
}
