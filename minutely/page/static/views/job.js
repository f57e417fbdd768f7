// One job: how it stands and why, its runs, its settings, and who has changed them.

import { jobButtons } from "../actions.js";
import { get } from "../api.js";
import { trend } from "../charts/bars.js";
import { h, render } from "../dom.js";
import { agePager } from "../lists.js";
import { badge, card, facts, heading, linkButton, ownerNotice } from "../parts.js";
import { whyNotice, whyOf } from "../reasons.js";
import { changesTable, settingsList } from "../settings.js";
import { nextRunOf, runsTable } from "../tables.js";
import { duration, localTime, scheduleOf, secondsOf, size, taskOf, titleOf } from "../words.js";

/** @import { Page } from "../page.js" */

const RUNS_IN_CHART = 60;
const RUNS_IN_TABLE = 20;
const CHANGES_IN_TABLE = 20;

/** @param {Page} page */
export function show(page) {
  /** @returns {Promise<[Job, Run[], Why, Change[]]>} */
  function load() {
    const { at, before } = page.query;
    return Promise.all([
      get(`jobs/${page.id}`),
      get("runs", { job: page.id, limit: RUNS_IN_CHART }),
      whyOf(String(page.id), { at }),
      get("changes", { job: page.id, before, limit: CHANGES_IN_TABLE + 1 }),
    ]);
  }

  page.follow(load, ([job, runs, why, changes]) => {
    const status = [job.failing && badge("failed", "failing"), job.paused && badge("paused")];
    const buttons = Object.values(jobButtons([job], titleOf(job)));
    const note = job.note && h("p.note", {}, job.note);
    const allRuns = h("div.actions.end", {}, linkButton(`runs?job=${job.id}`, "All runs"));
    const olderChanges = agePager(page, changes, CHANGES_IN_TABLE);
    render(
      page.root,
      heading(titleOf(job), status, buttons, linkButton(`workflows/${job.id}`, "Workflow")),
      ownerNotice(job),
      card(null, note, h("pre", {}, taskOf(job)), factsOf(job)),
      card("Why", whyNotice(why), timeQuestion(page, job)),
      trends(runs),
      card("Runs", runsTable(runs.slice(0, RUNS_IN_TABLE)), allRuns),
      card("Settings", settingsList(job)),
      card("Changes", changesTable(changes.slice(0, CHANGES_IN_TABLE)), olderChanges),
    );
  });
}

/** @param {Job} job */
function factsOf(job) {
  return facts({
    Schedule: scheduleOf(job),
    "Next run": nextRunOf(job),
    "In your time": job.next && localTime(job.next),
    Period: periodOf(job.period),
    Condition: job.when,
  });
}

/** @param {Period} period */
function periodOf(period) {
  if (!period || typeof period === "string") return period;
  const words = Object.entries(period).map(([job, word]) => `${word} of ${job}`);
  return words.join(", ");
}

/**
 * Asks about an earlier due time than the last.
 * @param {Page} page
 * @param {Job} job
 */
function timeQuestion(page, job) {
  /** @param {Fields} event */
  function onsubmit(event) {
    event.preventDefault();
    page.filter({ at: event.target.elements.at.value });
  }
  const input = h("input", { type: "datetime-local", id: "at", name: "at", value: page.query.at });
  input.toggleAttribute("data-keeps-typing", true);
  const label = h("label", { for: "at" }, `Another time, in ${job.zone}`);
  return h("form.actions", { onsubmit }, label, input, h("button", {}, "Explain"));
}

/**
 * A call has no processor time and no memory of its own, so it gets only the first chart.
 * @param {Run[]} runs
 */
function trends(runs) {
  const ended = runs.filter((run) => run.started && run.ended);
  const measured = ended.filter((run) => run.peak_memory);
  const charts = [card("Run time", trend(ended, secondsOf, duration))];
  if (measured.length) {
    const cpuTime = trend(measured, (run) => run.cpu_seconds ?? 0, duration);
    const memory = trend(measured, (run) => run.peak_memory ?? 0, size);
    charts.push(card("CPU time", cpuTime), card("Peak memory", memory));
  }
  return h("div.panels", {}, charts);
}
