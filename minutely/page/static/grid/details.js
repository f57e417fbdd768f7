// The open cell of the grid: its reasons as the daemon gives them, its runs, and what can be done.

import { get, queryOf } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { linkButton } from "../parts.js";
import { whyNotice, whyOf } from "../reasons.js";
import { may } from "../session.js";
import { runsTable } from "../tables.js";
import { jobOf } from "../words.js";
import { cellText, dateName } from "./states.js";
import { retryFlows, runForDates } from "./steering.js";

/**
 * @typedef {object} Details
 * @property {GridRow} row
 * @property {string} date
 * @property {Cell | null} cell
 * @property {Run | null} run The run whose state the cell shows.
 * @property {Run[]} runs The job's latest runs of the date.
 * @property {Why[]} reasons
 */

const RUNS_SHOWN = 5;

/**
 * Null if the grid has no cell for this job and date.
 * @param {Grid} grid
 * @param {number} job
 * @param {string} date
 * @returns {Promise<Details | null>}
 */
export async function loadDetails(grid, job, date) {
  const row = grid.rows.find((each) => each.job === job);
  if (!row || !grid.dates.includes(date)) return null;
  const cell = row.cells[grid.dates.indexOf(date)];
  const [runs, run] = await Promise.all([
    get("runs", { job, date, limit: RUNS_SHOWN + 1 }),
    cell?.run ? get(`runs/${cell.run}`) : null,
  ]);
  const reasons = [];
  // The run may be that of the flow's first job, if the jobs below it have none yet.
  if (run) reasons.push(await whyOf(run.job, { run: run.id }));
  if (cell?.no_run_at) reasons.push(await whyOf(job, { at: cell.no_run_at }));
  if (!cell) reasons.push(...(await whyEmpty(job, date, grid.today)));
  return { row, date, cell, run, runs, reasons };
}

/**
 * An empty cell has a reason if its date is excluded, or older than the job or its history.
 * @param {number} job
 * @param {string} date
 * @param {string} today
 */
async function whyEmpty(job, date, today) {
  const why = await whyOf(job, date < today ? { at: `${date}T23:59:59` } : {});
  return why.due?.startsWith(date) ? [why] : [];
}

/** @param {Grid} grid @param {Details} details @param {() => void} close */
export function detailsOf(grid, details, close) {
  const { row, date, cell, runs, reasons } = details;
  const title = `${jobOf(row)} on ${dateName(date)}: ${cellText(cell)}`;
  return [
    h("div.bar-of-card", {}, h("h3", {}, title), button("Close", close)),
    reasons.map(whyNotice),
    runs.length > 1 && runsTable(runs.slice(0, RUNS_SHOWN)),
    h("div.actions", {}, linksOf(details), may("run") && buttonsOf(grid, details)),
  ];
}

/** @param {Details} details */
function linksOf({ row, date, run, runs }) {
  const allRuns = `runs${queryOf({ job: row.job, date })}`;
  return [
    run && linkButton(`runs/${run.id}`, "Open the run"),
    run && linkButton(`flows/${run.flow}`, "Open the flow"),
    runs.length > RUNS_SHOWN && linkButton(allRuns, "All runs of the date"),
  ];
}

/** @param {Grid} grid @param {Details} details */
function buttonsOf(grid, { row, date, cell }) {
  const flows = cell?.failed_flows ?? [];
  const failures = flows.map((flow) => ({ flow, date, names: [jobOf(row)] }));
  return [
    failures.length > 1 && button("Retry all that failed", () => retryFlows(failures)),
    button("Run for this date", () => runForDates(grid, [date], row.job)),
  ];
}
