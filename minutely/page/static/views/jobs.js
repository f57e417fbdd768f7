// The first screen: what needs attention, and the list of jobs.

import { createJob, jobButtons } from "../actions.js";
import { get } from "../api.js";
import { strip } from "../charts/bars.js";
import { button } from "../controls.js";
import { h, render } from "../dom.js";
import { choice, LIMIT, offsetPager, onePage, searchBox } from "../lists.js";
import { badge, card, empty, heading, link, table } from "../parts.js";
import { reasonOf } from "../reasons.js";
import { Selection } from "../selection.js";
import { may } from "../session.js";
import { nextRunOf } from "../tables.js";
import { FAILED_STATES, scheduleOf, taskOf, titleOf } from "../words.js";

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
  const selection = new Selection();

  /** @returns {Promise<[Overview, Job[], Run[], Query]>} */
  function load() {
    const wanted = wantedJobs(page);
    const { sort, offset } = page.query;
    return Promise.all([
      get("overview"),
      get("jobs", { ...wanted, sort, offset, limit: LIMIT }),
      get("runs", { state: "running", limit: 1000 }),
      wanted,
    ]);
  }

  page.follow(load, ([overview, jobs, running, wanted]) => {
    const shown = onePage(jobs);
    selection.keepOnly(shown, JSON.stringify(wanted));
    const hasOtherPages = shown.length < jobs.length || Number(page.query.offset) > 0;
    const loadAllPages = hasOtherPages ? () => get("jobs", wanted) : null;
    const bar = may("run") && selection.bar(loadAllPages);
    const list = jobs.length
      ? [bar, jobsTable(shown, running, selection)]
      : empty("No job matches.");
    const pager = offsetPager(page, jobs);
    render(
      page.root,
      heading("Jobs", null, may("admin") && button("New job", createJob, { kind: "primary" })),
      troubles(overview),
      overview.jobs > 0 && tiles(page, overview),
      card(null, overview.jobs ? [filters(page, overview), list, pager] : welcome()),
    );
  });
}

/**
 * The filters of the address, as GET /jobs takes them.
 * @param {Page} page
 * @returns {Query}
 */
function wantedJobs(page) {
  const { search, project, source, state } = page.query;
  const byState = Object.hasOwn(STATES, state) ? { [state]: true } : {};
  return { search, project, source, ...byState };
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

/**
 * A tile chooses a state, and leaves the other filters as they are. It always counts all jobs.
 * @param {Page} page
 * @param {Overview} overview
 */
function tiles(page, overview) {
  const { search, project, source } = page.query;
  const isFiltered = Boolean(search || project || source);
  /**
   * @param {string} title
   * @param {number} count
   * @param {string} state
   * @param {string} colour
   */
  function tile(title, count, state, colour) {
    const href = `#/${page.path({ state, offset: null })}`;
    const isCurrent = (page.query.state ?? "") === state && "true";
    const number = h("strong", { class: count > 0 && colour }, count.toLocaleString());
    const figure = h("span", {}, number, isFiltered && h("span.hint", {}, " unfiltered"));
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
 * @param {Job[]} jobs
 * @param {Run[]} running
 * @param {Selection} selection
 */
function jobsTable(jobs, running, selection) {
  return table(jobs, (job) => job.id, {
    Job: (job) => h("div.check", {}, may("run") && selection.boxFor(job), summaryOf(job)),
    Schedule: scheduleOf,
    "Next run": nextRunOf,
    Results: (job) => resultsOf(job, running),
    "": (job) => h("div.actions.quiet", {}, Object.values(jobButtons([job], titleOf(job)))),
  });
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
function resultsOf(job, running) {
  const run = running.findLast((each) => each.job === job.id) ?? job.last;
  if (!run) return ["–", strip(job.recent)];
  const hidesFailure = job.failing && !FAILED_STATES.includes(run.state);
  const failing = hidesFailure && [link(`jobs/${job.id}`, badge("failed", "failing")), " "];
  const reason = reasonOf(run);
  return [
    failing,
    link(`runs/${run.id}`, badge(run.state)),
    strip(job.recent),
    reason && h("div.hint.because", {}, reason),
  ];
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
