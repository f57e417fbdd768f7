// Bar charts, as plain elements, so that they scale with the page and their bars are links.

import { h } from "../dom.js";
import { empty } from "../parts.js";
import { duration, localTime, STATES, secondsOf, stateName } from "../words.js";

/** @param {number} share */
export const percent = (share) => `${100 * share}%`;

/** @param {string[]} states */
export function legend(states) {
  const shown = STATES.filter((state) => states.includes(state));
  return h(
    "div.legend",
    {},
    shown.map((state) => h("span", {}, h(`i.${state}`), stateName(state))),
  );
}

/**
 * A job's recent results.
 * @param {string[]} states
 */
export function strip(states) {
  const label = `Recent results, oldest first: ${states.map(stateName).join(", ") || "none"}`;
  const marks = states.map((state) => h(`i.${state}`));
  return h("span.strip", { role: "img", "aria-label": label, title: label }, marks);
}

/**
 * How long each run took.
 * @param {Run[]} newestFirst
 */
export function trend(newestFirst) {
  const runs = newestFirst.filter((run) => run.started && run.ended).reverse();
  if (!runs.length) return empty("No run has ended yet.");
  const longest = Math.max(0.001, ...runs.map(secondsOf));
  const columns = runs.map((run) => {
    const label = `Run ${run.id}, ${localTime(run.started)}: ${stateName(run.state)}, ${duration(secondsOf(run))}`;
    const style = { height: percent(secondsOf(run) / longest) };
    return h(`a.bar.${run.state}`, { href: `#/runs/${run.id}`, title: label, tabindex: -1, style });
  });
  const scale = h("div.scale", {}, h("span", {}, duration(longest)), h("span", {}, "0"));
  return [
    h("div.trend", {}, scale, h("div.columns", {}, columns)),
    h("p.hint", {}, `The last ${runs.length}, from ${localTime(runs[0].started)}`),
    legend(runs.map((run) => run.state)),
  ];
}

/**
 * @typedef {{ state: string, amount: number, path: string, title: string }} Piece
 * @param {{ label: Content, pieces: Piece[], figure: Content }[]} rows
 */
export function stackedBars(rows) {
  if (!rows.length) return empty("Nothing yet.");
  const totals = rows.map(({ pieces }) => pieces.reduce((sum, piece) => sum + piece.amount, 0));
  const most = Math.max(...totals) || 1;
  /** @param {Piece} piece */
  function draw({ state, amount, path, title }) {
    return h(`a.bar.${state}`, {
      href: `#/${path}`,
      title,
      style: { width: percent(amount / most) },
    });
  }
  const cells = rows.map(({ label, pieces, figure }) => [
    h("span", {}, label),
    h("div.stacked", {}, pieces.map(draw)),
    h("span", {}, figure),
  ]);
  return h("div.figures", {}, cells);
}
