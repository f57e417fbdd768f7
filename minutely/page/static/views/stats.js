// Statistics. Each count is a link to exactly what it counts.

import { get, queryOf } from "../api.js";
import { legend, stackedBars } from "../charts/bars.js";
import { h, render } from "../dom.js";
import { badge, card, heading, link } from "../parts.js";
import { ACTIVE_STATES, duration, END_STATES, jobOf, LOCAL_ZONE, stateName } from "../words.js";

const FLOW_END_STATES = ["succeeded", "failed", "cancelled", "skipped"];
const COUNTING = "A run counts once, in the state and on the day of its last attempt.";

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @param {Stats} stats */
  function draw(stats) {
    const runs = comparison(stats, "runs", END_STATES, (day) => day.states);
    const flows = comparison(stats, "flows", FLOW_END_STATES, (day) => day.flows);
    render(
      page.root,
      heading("Statistics", h("span.hint", {}, `${COUNTING} Days are those of ${LOCAL_ZONE}.`)),
      h(
        "div.tiles",
        {},
        ACTIVE_STATES.map((state) => tile(state, stats.states[state])),
      ),
      h("div.panels", {}, card("Runs that ended", runs), card("Flows that ended", flows)),
      h(
        "div.panels",
        {},
        card("Today by project", projects(stats.today)),
        card("Longest jobs", longest(stats)),
      ),
    );
  }
  page.follow(() => get("stats", { timezone: LOCAL_ZONE }), draw, 5);
}

/** @param {Counts} counts */
const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);

/**
 * @param {string} list
 * @param {Day} day
 * @param {Query} filters
 */
const pathTo = (list, { since, until }, filters) => list + queryOf({ ...filters, since, until });

/** @param {string} state @param {number} count */
function tile(state, count) {
  const figure = h("strong", {}, count.toLocaleString());
  return h(
    "a.card.tile",
    { href: `#/runs?state=${state}` },
    h("span.hint", {}, `Now ${state}`),
    figure,
  );
}

/**
 * Today against yesterday.
 * @param {Stats} stats
 * @param {string} list
 * @param {string[]} states
 * @param {(day: Day) => Counts} countsOf
 */
function comparison({ today, yesterday }, list, states, countsOf) {
  /** @param {Day} day @param {string | null} state */
  function cell(day, state) {
    const count = state ? (countsOf(day)[state] ?? 0) : sum(countsOf(day));
    return h("td", {}, link(pathTo(list, day, { state }), count.toLocaleString()));
  }
  const rows = [...states, null].map((state) => {
    const name = h("th", { scope: "row" }, state ? badge(state) : "In all");
    return h("tr", {}, name, cell(today, state), cell(yesterday, state));
  });
  const head = ["State", "Today", "Yesterday"].map((name) => h("th", { scope: "col" }, name));
  return h("table.numbers", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
}

/** @param {Day} day */
function projects(day) {
  const busiestFirst = Object.entries(day.projects).sort(([, a], [, b]) => sum(b) - sum(a));
  const rows = busiestFirst.map(([project, counts]) => {
    /** @param {string} [state] */
    const path = (state) => pathTo("runs", day, { project, no_project: !project, state });
    const pieces = END_STATES.filter((state) => counts[state]).map((state) => {
      return {
        state,
        amount: counts[state],
        path: path(state),
        title: `${counts[state]} ${stateName(state)}`,
      };
    });
    return {
      label: project || "no project",
      pieces,
      figure: link(path(), sum(counts).toLocaleString()),
    };
  });
  return [stackedBars(rows), legend(END_STATES.filter((state) => day.states[state]))];
}

/** @param {Stats} stats */
function longest(stats) {
  const rows = stats.longest.map((each) => {
    // The link is to the job, since the mean outlives the job's successes in the history.
    const path = `jobs/${each.job}`;
    const piece = {
      state: "running",
      amount: each.mean_seconds,
      path,
      title: "The mean of its latest successes",
    };
    return {
      label: link(path, jobOf(each)),
      pieces: [piece],
      figure: link(path, duration(each.mean_seconds)),
    };
  });
  return stackedBars(rows);
}
