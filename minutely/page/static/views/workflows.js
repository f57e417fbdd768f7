// The list of workflows, each with its last seven dates.

import { get, queryOf } from "../api.js";
import { h, render } from "../dom.js";
import { dateName, legendOf, sign, TROUBLE } from "../grid/states.js";
import { LIMIT, offsetPager, onePage, searchBox } from "../lists.js";
import { badge, card, empty, heading, link, linkButton, table } from "../parts.js";
import { may } from "../session.js";
import { nextRunOf } from "../tables.js";
import { counted, stateName, titleOf } from "../words.js";

const FIRSTS_NAMED = 4;
const SECONDS_BETWEEN_UPDATES = 5;

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @returns {Promise<Workflow[]>} */
  function load() {
    const { search, offset } = page.query;
    return get("workflows", { search, offset, limit: LIMIT });
  }

  /** @param {Workflow[]} workflows */
  function draw(workflows) {
    const actions = [
      searchBox(page, "Search by any job"),
      linkButton("flows", "All flows"),
      may("admin") && h("a.button.primary", { href: "#/workflows/new" }, "New workflow"),
    ];
    const list = workflows.length > 0 ? listOf(onePage(workflows)) : nothingFound(page.query);
    render(
      page.root,
      heading("Workflows", null, actions),
      card(null, list, offsetPager(page, workflows)),
    );
  }

  page.follow(load, draw, SECONDS_BETWEEN_UPDATES);
}

/** @param {Query} query */
function nothingFound({ search }) {
  if (search) return empty("No workflow has such a job.");
  return empty("A workflow is jobs that follow one another. There is none yet.");
}

/** @param {Workflow[]} workflows */
function listOf(workflows) {
  const states = workflows.flatMap(({ recent }) => recent.map((day) => day.state));
  const rows = table(workflows, idOf, {
    Workflow: nameOf,
    "Last 7 days": (workflow) => h("div.week", {}, daysOf(workflow)),
    "Latest trouble": troubleOf,
    Schedule: schedulesOf,
    "Next run": ({ firsts }) => nextRunOf(nextToRun(firsts)),
  });
  return [rows, legendOf(new Set(states))];
}

/** @param {Workflow} workflow */
function idOf({ firsts }) {
  return firsts[0].id;
}

/** A workflow is known by the jobs at which its flows begin. @param {Workflow} workflow */
function nameOf({ firsts, jobs }) {
  const links = firsts.slice(0, FIRSTS_NAMED).map((job, index) => {
    return [index > 0 && ", ", link(`workflows/${job.id}`, titleOf(job))];
  });
  const more = firsts.length > FIRSTS_NAMED && ` and ${firsts.length - FIRSTS_NAMED} more`;
  return [h("strong", {}, links, more), h("div.hint", {}, counted(jobs, "job"))];
}

/** @param {Workflow} workflow */
function daysOf(workflow) {
  return workflow.recent.map((day) => {
    if (!day.state) return sign(null);
    const label = `${dateName(day.date)}: ${stateName(day.state)}`;
    return h("a", { href: `#/${cellPath(workflow, day)}`, "aria-label": label }, sign(day.state));
  });
}

/** @param {Workflow} workflow */
function troubleOf(workflow) {
  const day = workflow.recent.findLast(({ state }) => state && TROUBLE.includes(state));
  if (!day?.state) return "–";
  const name = link(cellPath(workflow, day), titleOf({ id: day.job, name: day.name }));
  return [name, " ", badge(day.state), h("div.hint", {}, dateName(day.date))];
}

/**
 * The address of the workflow's grid, with that date's worst cell open.
 * @param {Workflow} workflow
 * @param {RecentDate} day
 */
function cellPath(workflow, { job, date }) {
  return `workflows/${idOf(workflow)}${queryOf({ job, date })}`;
}

/** @param {Workflow} workflow */
function schedulesOf({ firsts }) {
  const texts = firsts.filter((job) => job.cron).map((job) => job.description ?? job.cron);
  return [...new Set(texts)].slice(0, FIRSTS_NAMED).map((text) => h("div", {}, text));
}

/** @param {Job[]} firsts */
function nextToRun(firsts) {
  const scheduled = firsts.filter((job) => job.next);
  scheduled.sort((one, other) => Date.parse(one.next ?? "") - Date.parse(other.next ?? ""));
  return scheduled[0] ?? firsts[0];
}
