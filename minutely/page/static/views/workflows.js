// The list of workflows, each by its first job.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { LIMIT, offsetPager, onePage, searchBox } from "../lists.js";
import { card, empty, heading, link, table } from "../parts.js";
import { may } from "../session.js";
import { nextRunOf } from "../tables.js";
import { fromNow, scheduleOf, titleOf } from "../words.js";

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @returns {Promise<Job[]>} */
  function load() {
    const { search, offset } = page.query;
    return get("jobs", { starts_workflow: true, search, offset, limit: LIMIT });
  }

  page.follow(load, (jobs) => {
    const create = may("admin") && h("a.button.primary", { href: "#/workflows/new" }, "New workflow");
    const none = empty("A workflow is jobs that follow one another. There is none here.");
    render(
      page.root,
      heading("Workflows", null, searchBox(page, "Search first jobs"), create),
      card(null, jobs.length ? workflowsTable(onePage(jobs)) : none, offsetPager(page, jobs)),
    );
  });
}

/** @param {Job[]} jobs */
function workflowsTable(jobs) {
  return table(jobs, (job) => job.id, {
    "First job": (job) => h("strong", {}, link(`workflows/${job.id}`, titleOf(job))),
    Schedule: scheduleOf,
    "Next run": nextRunOf,
    "Latest flow": ({ last }) => (last ? link(`flows/${last.flow}`, fromNow(last.due)) : "–"),
    "": (job) => link(`flows?job=${job.id}`, "All flows"),
  });
}
