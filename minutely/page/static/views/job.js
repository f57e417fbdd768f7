// One job.

import { jobButtons } from "../actions.js";
import { get } from "../api.js";
import { trend } from "../charts/bars.js";
import { h, render } from "../dom.js";
import { badge, card, facts, heading, linkButton, ownerNotice } from "../parts.js";
import { nextRunOf, runsTable } from "../tables.js";
import { duration, localTime, scheduleOf, taskOf, titleOf } from "../words.js";

const RUNS_IN_CHART = 60;
const RUNS_IN_TABLE = 20;

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @returns {Promise<[Job, Run[]]>} */
  const load = () =>
    Promise.all([get(`jobs/${page.id}`), get("runs", { job: page.id, limit: RUNS_IN_CHART })]);

  page.follow(load, ([job, runs]) => {
    const status = [job.failing && badge("failed", "failing"), job.paused && badge("paused")];
    const buttons = Object.values(jobButtons([job], titleOf(job)));
    const allRuns = h("div.actions.end", {}, linkButton(`runs?job=${job.id}`, "All runs"));
    render(
      page.root,
      heading(titleOf(job), status, buttons, linkButton(`workflows/${job.id}`, "Workflow")),
      ownerNotice(job),
      card(null, job.note && h("p.note", {}, job.note), h("pre", {}, taskOf(job)), factsOf(job)),
      card("Run time", trend(runs)),
      card("Runs", runsTable(runs.slice(0, RUNS_IN_TABLE)), allRuns),
    );
  });
}

/** @param {Job} job */
function factsOf(job) {
  return facts({
    Schedule: scheduleOf(job),
    "Time zone": job.zone,
    "Next run": nextRunOf(job),
    "In your time": job.next && localTime(job.next),
    Period: periodOf(job.period),
    "Runs on": job.on !== "success" && job.on,
    Condition: job.when,
    Project: job.project,
    Group: job.group,
    User: job.user,
    Nodes: job.nodes.join(", "),
    Timeout: job.timeout && duration(job.timeout),
  });
}

/** @param {Period} period */
function periodOf(period) {
  if (!period || typeof period === "string") return period;
  const words = Object.entries(period).map(([job, word]) => `${word} of ${job}`);
  return words.join(", ");
}
