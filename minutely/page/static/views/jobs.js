// The first screen: what needs attention, and the list of jobs.

import { createJob, jobButtons } from "../actions.js";
import { get, queryOf } from "../api.js";
import { strip } from "../charts/bars.js";
import { button, refresh } from "../controls.js";
import { h, render } from "../dom.js";
import { choice, LIMIT, offsetPager, onePage, searchBox } from "../lists.js";
import { badge, card, empty, heading, link, table } from "../parts.js";
import { may } from "../session.js";
import { nextRunOf } from "../tables.js";
import { counted, FAILED_STATES, scheduleOf, taskOf, titleOf } from "../words.js";

/** @import { Page } from "../page.js" */

const STATES = { failing: "Failing", running: "Running", overdue: "Overdue", paused: "Paused" };
const ORDERS = {
  "": "Oldest first",
  "-id": "Newest first",
  name: "By name",
  next: "Next to run",
  "-duration": "Longest",
};

/** @param {Page} page */
export function show(page) {
  /** @type {Set<number>} */
  const selected = new Set();

  /** @returns {Promise<[Overview, Job[], Run[]]>} */
  function load() {
    const { search, project, source, sort, offset, state } = page.query;
    const byState = Object.hasOwn(STATES, state) && { [state]: true };
    const jobs = get("jobs", { search, project, source, sort, offset, limit: LIMIT, ...byState });
    return Promise.all([get("overview"), jobs, get("runs", { state: "running", limit: 1000 })]);
  }

  page.follow(load, ([overview, jobs, running]) => {
    const list = jobs.length
      ? jobsTable(onePage(jobs), running, selected)
      : empty("No job matches.");
    render(
      page.root,
      heading("Jobs", null, may("admin") && button("New job", createJob, { kind: "primary" })),
      troubles(overview),
      overview.jobs > 0 && tiles(page, overview),
      card(
        null,
        overview.jobs ? [filters(page, overview), list, offsetPager(page, jobs)] : welcome(),
      ),
    );
  });
}

/** @param {Overview} overview */
function troubles({ sources, nodes_down }) {
  const broken = sources.filter((source) => source.error);
  return [
    broken.map(({ name, error }) =>
      h("p.notice.failed", {}, h("strong", {}, `${name} did not load: `), error),
    ),
    nodes_down.length > 0 &&
      h("p.notice.failed", {}, link("nodes", `Down: ${nodes_down.join(", ")}`)),
  ];
}

/** @param {Page} page @param {Overview} overview */
function tiles(page, overview) {
  /**
   * @param {string} title
   * @param {number} count
   * @param {string} state
   * @param {string} colour
   */
  function tile(title, count, state, colour) {
    const href = `#/jobs${queryOf({ state })}`;
    const isCurrent = (page.query.state ?? "") === state && "true";
    const figure = h("strong", { class: count > 0 && colour }, count.toLocaleString());
    return h("a.card.tile", { href, "aria-current": isCurrent }, h("span.hint", {}, title), figure);
  }
  return h(
    "div.tiles",
    {},
    tile(STATES.failing, overview.failing, "failing", "failed"),
    tile(STATES.overdue, overview.overdue, "overdue", "timed_out"),
    tile(STATES.running, overview.running, "running", "running"),
    tile(STATES.paused, overview.paused, "paused", "paused"),
    tile("All", overview.jobs, "", ""),
  );
}

/** @param {Page} page @param {Overview} overview */
function filters(page, { projects, sources }) {
  /** @param {string[]} names */
  const choicesOf = (names) => Object.fromEntries(names.map((name) => [name, name]));
  const files = choicesOf(sources.map((source) => source.name));
  return h(
    "div.actions.filters",
    {},
    searchBox(page, "Search jobs"),
    choice(page, "state", "State", { "": "All states", ...STATES }),
    choice(page, "project", "Project", { "": "All projects", ...choicesOf(projects) }),
    (sources.length > 0 || page.query.source) &&
      choice(page, "source", "Source", { "": "All sources", ...files }),
    choice(page, "sort", "Order", ORDERS),
  );
}

/**
 * Only jobs that are both ticked and in sight are acted on.
 * @param {Job[]} jobs
 * @param {Run[]} running
 * @param {Set<number>} selected
 */
function jobsTable(jobs, running, selected) {
  const ticked = jobs.filter((job) => selected.has(job.id));
  const { steer, remove } = jobButtons(ticked, "selected");
  const count = ticked.length ? `${counted(ticked.length, "job")} selected` : "Select all";
  const all = h("label.check", {}, tickBox(jobs, selected, "Select all"), count);
  const rows = table(jobs, (job) => job.id, {
    Job: (job) =>
      h(
        "div.check",
        {},
        may("run") && tickBox([job], selected, `Select ${titleOf(job)}`),
        summaryOf(job),
      ),
    Schedule: scheduleOf,
    "Next run": nextRunOf,
    Results: (job) => [statusOf(job, running), strip(job.recent)],
    "": (job) => h("div.actions.quiet", {}, Object.values(jobButtons([job], titleOf(job)))),
  });
  return [may("run") && h("div.bulk", {}, all, h("div.actions.quiet", {}, steer, remove)), rows];
}

/**
 * @param {Job[]} jobs
 * @param {Set<number>} selected
 * @param {string} label
 */
function tickBox(jobs, selected, label) {
  /** @param {Fields} event */
  function onchange({ target }) {
    for (const { id } of jobs) {
      if (target.checked) selected.add(id);
      else selected.delete(id);
    }
    refresh();
  }
  const checked = jobs.every((job) => selected.has(job.id));
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
}

/** @param {Job} job */
function summaryOf(job) {
  const tags = [job.project, job.source && `from ${job.source}`].map(
    (text) => text && h("span.tag", {}, text),
  );
  const name = h("strong", {}, link(`jobs/${job.id}`, titleOf(job)));
  return h("div", {}, name, tags, h("code.clip", {}, taskOf(job)));
}

/**
 * A firing that was skipped must not hide the run that hangs or failed.
 * @param {Job} job
 * @param {Run[]} running
 */
function statusOf(job, running) {
  const run = running.findLast((each) => each.job === job.id) ?? job.last;
  if (!run) return "–";
  const latest = link(`runs/${run.id}`, badge(run.state));
  const isPlain = !job.failing || FAILED_STATES.includes(run.state);
  return isPlain ? latest : [link(`jobs/${job.id}`, badge("failed", "failing")), " ", latest];
}

function welcome() {
  const url = new URL("jobs", location.href);
  const howToAdd = [
    button("Add the first job", createJob, { kind: "primary" }),
    h("p.hint", {}, "Or from a terminal:"),
    h("pre", {}, `curl -X POST -d '{"cron":"* * * * *","exec":"touch /tmp/hello.txt"}' ${url}`),
  ];
  const explanation = h(
    "p.hint",
    {},
    "A job is a schedule, and a command to run or a URL to call.",
  );
  return h("div.welcome", {}, h("h2", {}, "No jobs yet"), explanation, may("admin") && howToAdd);
}
