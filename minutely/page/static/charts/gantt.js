// The Gantt chart: a row for each job, and a bar for each attempt. Its period is in the address.

import { button } from "../controls.js";
import { h } from "../dom.js";
import { empty, link } from "../parts.js";
import { duration, jobOf, localTime, stateName } from "../words.js";
import { legend, percent } from "./bars.js";

/**
 * @import { Page } from "../page.js"
 * @typedef {{ from: number, to: number }} Period In milliseconds.
 * @typedef {Period & { run: Run, attempt: Attempt }} Bar
 */

const LANE_PIXELS = 18;
const SHORTEST_PERIOD = 20;
const LONGEST_PERIOD = 366 * 86_400_000;
const LEAST_DRAG_PIXELS = 8;

/**
 * The period that the address names, if it does.
 * @param {Page} page
 */
export function zoomedPeriod({ query }) {
  const period = { from: Date.parse(query.from), to: Date.parse(query.to) };
  return period.from < period.to ? period : null;
}

/**
 * @param {Page} page
 * @param {Run[]} runs
 * @param {Period} [whole] What is shown with no zoom; by default, all the runs.
 */
export function gantt(page, runs, whole) {
  const all = runs.flatMap(barsOf).sort((a, b) => a.from - b.from);
  if (!all.length && !whole) return empty("Nothing has started.");
  const period = zoomedPeriod(page) ?? whole ?? spanOf(all);
  const bars = all.filter((bar) => bar.to >= period.from && bar.from <= period.to);
  const rows = [...Map.groupBy(bars, (bar) => bar.run.job).values()].map((own) => row(own, period));
  const onpointerdown = (/** @type {PointerEvent} */ event) => dragToZoom(page, period, event);
  return [
    tools(page, period),
    h("div.gantt", { onpointerdown }, h("div.row.top", {}, h("span"), axis(period)), rows),
    !bars.length && empty("Nothing ran in this period."),
    legend(bars.map((bar) => bar.attempt.state)),
  ];
}

/**
 * A run that ended without starting is a mark at that moment.
 * @param {Run} run
 * @returns {Bar[]}
 */
function barsOf(run) {
  return [...run.attempts, run].flatMap((attempt) => {
    const began = attempt.started ?? attempt.ended;
    if (!began) return [];
    const from = Date.parse(began);
    return [{ run, attempt, from, to: Math.max(from, attempt.ended ? Date.parse(attempt.ended) : Date.now()) }];
  });
}

/** @param {Bar[]} bars The earliest first. */
function spanOf(bars) {
  const from = bars[0].from;
  return { from, to: bars.reduce((latest, bar) => Math.max(latest, bar.to), from + SHORTEST_PERIOD) };
}

/**
 * Bars that overlap, as shards do, each get a lane.
 * @param {Bar[]} bars Of one job.
 * @param {Period} period
 */
function row(bars, period) {
  /** @type {number[]} */
  const laneEnds = [];
  const elements = bars.map((bar) => {
    const free = laneEnds.findIndex((end) => end <= bar.from);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = bar.to;
    return barElement(bar, lane, period);
  });
  const { run } = bars[0];
  const track = h("div.track", { style: { minHeight: `${laneEnds.length * LANE_PIXELS + 6}px` } }, elements);
  return h("div.row", { key: run.job }, h("span", {}, link(`runs?job=${run.job}`, jobOf(run))), track);
}

/**
 * Bars are too many to tab through; a row's name leads to the same runs.
 * @param {Bar} bar
 * @param {number} lane
 * @param {Period} period
 */
function barElement({ run, attempt, from, to }, lane, period) {
  /** @param {number} time */
  const shareAt = (time) => Math.min(Math.max((time - period.from) / (period.to - period.from), 0), 1);
  const result = attempt.started ? `${stateName(attempt.state)}, ${duration((to - from) / 1000)}` : "did not start";
  return h(`a.bar.${attempt.state}`, {
    href: `#/runs/${run.id}?attempt=${attempt.attempt}`,
    title: `Run ${run.id}, attempt ${attempt.attempt}, ${localTime(from)}: ${result}`,
    tabindex: -1,
    draggable: "false",
    style: {
      left: percent(shareAt(from)),
      width: percent(shareAt(to) - shareAt(from)),
      top: `${lane * LANE_PIXELS}px`,
    },
  });
}

/** @param {Period} period */
function axis({ from, to }) {
  const seconds = (to - from) / 1000;
  const format = new Intl.DateTimeFormat(undefined, {
    ...(seconds > 90_000 && { day: "numeric", month: "short" }),
    ...(seconds < 1200 && { second: "2-digit" }),
    ...(seconds < 20 && { fractionalSecondDigits: 3 }),
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    h("span", { style: { left: percent(share) } }, format.format(from + share * (to - from))),
  );
  return h("div.axis", {}, ticks);
}

/** @param {Page} page @param {Period} period */
function tools(page, period) {
  /**
   * @param {string} text
   * @param {string} label
   * @param {number} start
   * @param {number} end
   */
  const tool = (text, label, start, end) =>
    button(text, () => zoom(page, period, start, end), { label, repeats: true });
  return h(
    "div.actions",
    {},
    tool("−", "Zoom out of the timeline", -0.5, 1.5),
    tool("+", "Zoom into the timeline", 0.25, 0.75),
    tool("←", "Earlier", -0.5, 0.5),
    tool("→", "Later", 0.5, 1.5),
    button("Reset", () => page.filter({ from: null, to: null }), { enabled: zoomedPeriod(page) }),
    h("span.hint", {}, `${localTime(period.from)} to ${localTime(period.to)}`),
  );
}

/**
 * Shows the part between two shares of the period.
 * @param {Page} page
 * @param {Period} drawn
 * @param {number} start
 * @param {number} end
 */
function zoom(page, drawn, start, end) {
  const { from, to } = zoomedPeriod(page) ?? drawn; // A second press may come before the first is drawn.
  const length = (end - start) * (to - from);
  if (length < SHORTEST_PERIOD || length > LONGEST_PERIOD) return;
  /** @param {number} share */
  const timeAt = (share) => new Date(from + share * (to - from)).toISOString();
  page.filter({ from: timeAt(start), to: timeAt(end) });
}

/**
 * @param {Page} page
 * @param {Period} period
 * @param {PointerEvent} press
 */
function dragToZoom(page, period, press) {
  const track = /** @type {Element} */ (press.target).closest(".track, .axis");
  if (!track || press.button !== 0) return;
  const { left, width } = track.getBoundingClientRect();
  const { top, height } = /** @type {Element} */ (press.currentTarget).getBoundingClientRect();
  const band = h("div.band");
  const dragging = new AbortController();
  /** @param {PointerEvent} event */
  const endsOf = (event) => [press.clientX, event.clientX].sort((a, b) => a - b);

  /** @param {PointerEvent} event */
  function move(event) {
    const [start, end] = endsOf(event);
    Object.assign(band.style, {
      left: `${start}px`,
      width: `${end - start}px`,
      top: `${top}px`,
      height: `${height}px`,
    });
    if (end - start < LEAST_DRAG_PIXELS) return;
    document.body.append(band);
    track?.setPointerCapture(event.pointerId); // So that ending on a bar is no click on it.
  }

  /** @param {PointerEvent} event */
  function finish(event) {
    const [start, end] = endsOf(event).map((x) => (x - left) / width);
    if (band.isConnected && event.type === "pointerup") zoom(page, period, start, end);
    dragging.abort();
    band.remove();
  }

  addEventListener("pointermove", move, dragging);
  addEventListener("pointerup", finish, dragging);
  addEventListener("pointercancel", finish, dragging);
}
