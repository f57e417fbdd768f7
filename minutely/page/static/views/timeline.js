// What ran when, for a day or any part of one.

import { get } from "../api.js";
import { gantt, zoomedSpan } from "../charts/gantt.js";
import { refresh } from "../controls.js";
import { h, render } from "../dom.js";
import { agePager } from "../lists.js";
import { card, heading } from "../parts.js";
import { counted } from "../words.js";

/** @import { Page } from "../page.js" */

const FIRST_RUNS = 300; // These are drawn at once, while the rest are fetched.
const MOST_RUNS = 5000;

/** @param {Page} page */
export function show(page) {
  let size = FIRST_RUNS;

  async function load() {
    const day = dayOf(page);
    const { from, to } = zoomedSpan(page) ?? day;
    const span = { from: new Date(from).toISOString(), to: new Date(to).toISOString() };
    /** @type {Run[]} */
    const runs = await get("runs", { ...span, before: page.query.before, limit: size + 1 });
    return { day, runs };
  }

  /** @param {Awaited<ReturnType<typeof load>>} data */
  function draw({ day, runs }) {
    const hasMore = runs.length > size;
    const advice = "Zoom in, or go on to the older ones.";
    const note = `There are more than these ${counted(size, "run")}. ${advice}`;
    render(
      page.root,
      heading(
        "Timeline",
        hasMore && h("span.hint", {}, note),
        agePager(page, runs, size),
        dayInput(page, day.from),
      ),
      card(null, gantt(page, runs.slice(0, size), day)),
    );
    if (hasMore && size < MOST_RUNS) setTimeout(refresh);
    size = MOST_RUNS;
  }

  page.follow(load, draw, 10);
}

/**
 * From midnight to midnight, in the browser's zone.
 * @param {Page} page
 */
function dayOf({ query }) {
  const start = query.day ? new Date(`${query.day}T00:00`) : new Date();
  start.setHours(0, 0, 0, 0);
  const end = new Date(start);
  end.setDate(start.getDate() + 1);
  return { from: start.getTime(), to: end.getTime() };
}

/** @param {Page} page @param {number} midnight */
function dayInput(page, midnight) {
  /** @param {Fields} event */
  function onchange({ target }) {
    if (target.validity.valid) page.filter({ day: target.value, from: null, to: null });
  }
  const value = new Date(midnight).toLocaleDateString("sv"); // Swedish dates are those of ISO.
  return h("input", {
    type: "date",
    value,
    min: "1970-01-02",
    max: "2199-12-30",
    "aria-label": "Day",
    onchange,
  });
}
