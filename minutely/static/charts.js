// Charts, as plain elements, so that they scale with the page and their bars are links.

import { h } from "./dom.js";
import { duration, empty, jobOf, link, secondsOf, STATES, timeOf, words } from "./parts.js";

const MAX_ROWS = 60;
const percent = (part) => `${100 * part}%`;

// Too many to tab through; the keyboard reaches the same runs through the row's job.
function bar(run, style) {
  const label = `${jobOf(run)}, ${timeOf(run.started)}: ${words(run.state)}, ${duration(secondsOf(run))}`;
  return h(`a.bar.${run.state}`, { href: `#/runs/${run.id}`, title: label, "aria-label": label, tabindex: -1, style });
}

const legend = (states) => h("div.legend", {}, STATES.filter((state) => states.includes(state)).map((state) => h("span", {}, h(`i.${state}`), words(state))));

export function trend(newestFirst) {
  const runs = newestFirst.filter((run) => run.started && run.ended).reverse();
  if (!runs.length) return empty("No run has ended yet.");
  const longest = Math.max(0.001, ...runs.map(secondsOf));
  return h(
    "div",
    {},
    h("div.trend", {},
      h("div.scale", {}, h("span", {}, duration(longest)), h("span", {}, "0")),
      h("div.columns", {}, runs.map((run) => bar(run, { height: percent(secondsOf(run) / longest) })))),
    h("p.hint", {}, `The last ${runs.length}, from ${timeOf(runs[0].started)} to ${timeOf(runs.at(-1).started)}`),
    legend(runs.map((run) => run.state)),
  );
}

// With no period given, it spans the runs, and its axis counts from the first start.
export function gantt(all, period) {
  const runs = all.filter((run) => run.started).sort((a, b) => Date.parse(a.started) - Date.parse(b.started));
  if (!runs.length) return empty("Nothing has started.");
  const endOf = (run) => Date.parse(run.started) + 1000 * secondsOf(run);
  const [from, to] = period ?? [Date.parse(runs[0].started), Math.max(...runs.map(endOf)) + 1];
  const place = (time) => Math.min(Math.max((time - from) / (to - from), 0), 1);
  const rows = [...Map.groupBy(runs, (run) => run.job).values()];
  const track = (own) => own.map((run) => {
    const left = place(Date.parse(run.started));
    return bar(run, { left: percent(left), width: percent(place(endOf(run)) - left) });
  });
  const tick = (part) => period
    ? new Date(from + part * (to - from)).toLocaleTimeString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" })
    : part ? duration((part * (to - from)) / 1000) : "0";
  return h(
    "div",
    {},
    h("div.rows", {},
      rows.slice(0, MAX_ROWS).map((own) => [h("span.clip", {}, link(`jobs/${own[0].job}`, jobOf(own[0]))), h("div.track", {}, track(own))]),
      h("span"),
      h("div.axis", {}, [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", { style: { left: percent(part) } }, tick(part))))),
    rows.length > MAX_ROWS && h("p.hint", {}, `The first ${MAX_ROWS} of ${rows.length} jobs`),
    legend(runs.map((run) => run.state)),
  );
}

// Each row is [label, { state: amount }, the figure to print].
export function bars(rows, { hasLegend = false } = {}) {
  if (!rows.length) return empty("Nothing yet.");
  const most = Math.max(...rows.map(([, parts]) => Object.values(parts).reduce((a, b) => a + b, 0))) || 1;
  const piece = ([state, amount]) => h(`i.${state}`, { title: hasLegend && `${amount} ${words(state)}`, style: { width: percent(amount / most) } });
  const ordered = (parts) => Object.entries(parts).sort(([a], [b]) => STATES.indexOf(a) - STATES.indexOf(b));
  return h(
    "div",
    {},
    h("div.rows.figures", {}, rows.map(([label, parts, figure]) => [h("span.clip", {}, label), h("div.stacked", {}, ordered(parts).map(piece)), h("span", {}, figure)])),
    hasLegend && legend(rows.flatMap(([, parts]) => Object.keys(parts))),
  );
}
