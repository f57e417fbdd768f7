// The Gantt chart: a row for each job, and a bar for each attempt. Its span is in the address.

import { button } from "../controls.js";
import { h } from "../dom.js";
import { empty, link } from "../parts.js";
import { reasonOf } from "../reasons.js";
import { duration, jobOf, localTime, stateName } from "../words.js";
import { legend, percent } from "./bars.js";

/**
 * @import { Page } from "../page.js"
 * @typedef {{ from: number, to: number }} Span In milliseconds.
 * @typedef {Span & { run: Run, attempt: Attempt }} Bar
 */

const LANE_PIXELS = 18;
const SHORTEST_SPAN = 20;
const LONGEST_SPAN = 366 * 86_400_000;
const LEAST_DRAG_PIXELS = 8;

/**
 * The span that the address names, if it does.
 * @param {Page} page
 */
export function zoomedSpan({ query }) {
  const span = { from: Date.parse(query.from), to: Date.parse(query.to) };
  return span.from < span.to ? span : null;
}

/**
 * @param {Page} page
 * @param {Run[]} runs
 * @param {Span} [whole] What is shown with no zoom; by default, all the runs.
 */
export function gantt(page, runs, whole) {
  const all = runs.flatMap(barsOf).sort((a, b) => a.from - b.from);
  if (!all.length && !whole) return empty("Nothing has started.");
  const span = zoomedSpan(page) ?? whole ?? spanOf(all);
  const bars = all.filter((bar) => bar.to >= span.from && bar.from <= span.to);
  const rows = [...Map.groupBy(bars, (bar) => bar.run.job).values()].map((own) => row(own, span));
  const onpointerdown = (/** @type {PointerEvent} */ event) => dragToZoom(page, span, event);
  return [
    tools(page, span),
    h("div.gantt", { onpointerdown }, h("div.row.top", {}, h("span"), axis(span)), rows),
    !bars.length && empty("Nothing ran in this span of time."),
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
    const end = attempt.ended ? Date.parse(attempt.ended) : Date.now();
    return [{ run, attempt, from, to: Math.max(from, end) }];
  });
}

/** @param {Bar[]} bars The earliest first. */
function spanOf(bars) {
  const from = bars[0].from;
  let to = from + SHORTEST_SPAN;
  for (const bar of bars) to = Math.max(to, bar.to);
  return { from, to };
}

/**
 * Bars that overlap, as shards do, each get a lane.
 * @param {Bar[]} bars Of one job.
 * @param {Span} span
 */
function row(bars, span) {
  /** @type {number[]} */
  const laneEnds = [];
  const elements = bars.map((bar) => {
    const free = laneEnds.findIndex((end) => end <= bar.from);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = bar.to;
    return barElement(bar, lane, span);
  });
  const { run } = bars[0];
  const minHeight = `${laneEnds.length * LANE_PIXELS + 6}px`;
  const track = h("div.track", { style: { minHeight } }, elements);
  const name = h("span", {}, link(`runs?job=${run.job}`, jobOf(run)));
  return h("div.row", { key: run.job }, name, track, reasonsOf(bars));
}

/**
 * A run that never started has no bar to speak for it, so its row gives the latest such reason.
 * @param {Bar[]} bars Of one job.
 */
function reasonsOf(bars) {
  const unstarted = bars.filter((bar) => !bar.run.started && bar.attempt === bar.run);
  const latest = unstarted.at(-1)?.run;
  if (!latest) return null;
  const count = unstarted.length > 1 && `${unstarted.length} runs did not start. `;
  const name = link(`runs/${latest.id}`, `Run ${latest.id}`);
  const state = ` was ${stateName(latest.state)}: `;
  return h("span.unstarted.hint", {}, count, name, state, reasonOf(latest));
}

/**
 * Bars are too many to tab through; a row's name leads to the same runs.
 * @param {Bar} bar
 * @param {number} lane
 * @param {Span} span
 */
function barElement({ run, attempt, from, to }, lane, span) {
  /** @param {number} time */
  function shareAt(time) {
    const share = (time - span.from) / (span.to - span.from);
    return Math.min(Math.max(share, 0), 1);
  }
  const took = attempt.started ? duration((to - from) / 1000) : "did not start";
  const result = `${stateName(attempt.state)}, ${took}`;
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

/** @param {Span} span */
function axis({ from, to }) {
  const seconds = (to - from) / 1000;
  /** @type {Intl.DateTimeFormatOptions} */
  const parts = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (seconds > 90_000) Object.assign(parts, { day: "numeric", month: "short" });
  if (seconds < 1200) parts.second = "2-digit";
  if (seconds < 20) parts.fractionalSecondDigits = 3;
  const format = new Intl.DateTimeFormat(undefined, parts);
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    h("span", { style: { left: percent(share) } }, format.format(from + share * (to - from))),
  );
  return h("div.axis", {}, ticks);
}

/** @param {Page} page @param {Span} span */
function tools(page, span) {
  /**
   * @param {string} text
   * @param {string} label
   * @param {number} start
   * @param {number} end
   */
  const tool = (text, label, start, end) =>
    button(text, () => zoom(page, span, start, end), { label, repeats: true });
  return h(
    "div.actions",
    {},
    tool("−", "Zoom out of the timeline", -0.5, 1.5),
    tool("+", "Zoom into the timeline", 0.25, 0.75),
    tool("←", "Earlier", -0.5, 0.5),
    tool("→", "Later", 0.5, 1.5),
    button("Reset", () => page.filter({ from: null, to: null }), { enabled: zoomedSpan(page) }),
    h("span.hint", {}, `${localTime(span.from)} to ${localTime(span.to)}`),
  );
}

/**
 * Shows the part between two shares of the span.
 * @param {Page} page
 * @param {Span} drawn
 * @param {number} start
 * @param {number} end
 */
function zoom(page, drawn, start, end) {
  // A second press may come before the first is drawn, so this starts from the address.
  const { from, to } = zoomedSpan(page) ?? drawn;
  const length = (end - start) * (to - from);
  if (length < SHORTEST_SPAN || length > LONGEST_SPAN) return;
  /** @param {number} share */
  const timeAt = (share) => new Date(from + share * (to - from)).toISOString();
  page.filter({ from: timeAt(start), to: timeAt(end) });
}

/**
 * @param {Page} page
 * @param {Span} span
 * @param {PointerEvent} press
 */
function dragToZoom(page, span, press) {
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
    if (band.isConnected && event.type === "pointerup") zoom(page, span, start, end);
    dragging.abort();
    band.remove();
  }

  addEventListener("pointermove", move, dragging);
  addEventListener("pointerup", finish, dragging);
  addEventListener("pointercancel", finish, dragging);
}
