// Bar charts, as plain elements, so that they scale with the page and their bars are links.

import { h } from "../dom.js";
import { empty } from "../parts.js";
import { counted, localTime, STATES, stateName } from "../words.js";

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
 * How one figure of the runs has developed.
 * @param {Run[]} newestFirst
 * @param {(run: Run) => number} figureOf
 * @param {(figure: number) => string} inWords
 */
export function trend(newestFirst, figureOf, inWords) {
  const runs = newestFirst.toReversed();
  if (!runs.length) return empty("No run has ended yet.");
  const highest = Math.max(0.001, ...runs.map(figureOf));
  const columns = runs.map((run) => {
    const result = `${stateName(run.state)}, ${inWords(figureOf(run))}`;
    const title = `Run ${run.id}, ${localTime(run.started)}: ${result}`;
    const style = { height: percent(figureOf(run) / highest) };
    return h(`a.bar.${run.state}`, { href: `#/runs/${run.id}`, title, tabindex: -1, style });
  });
  const scale = h("div.scale", {}, h("span", {}, inWords(highest)), h("span", {}, "0"));
  const latest = `The latest: ${inWords(figureOf(newestFirst[0]))}.`;
  const extent = `${counted(runs.length, "run")} from ${localTime(runs[0].started)}.`;
  return [
    h("div.trend", {}, scale, h("div.columns", {}, columns)),
    h("p.hint", {}, `${latest} ${extent}`),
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
