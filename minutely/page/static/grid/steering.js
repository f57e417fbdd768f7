// What can be done from the grid: retry the failures of some dates, or run a job for some dates.

import { call } from "../api.js";
import { labelled, select, toast } from "../controls.js";
import { dialog } from "../dialog.js";
import { h } from "../dom.js";
import { isUncertain, messageOf, Refusal } from "../errors.js";
import { counted, jobOf } from "../words.js";
import { dateName } from "./states.js";

/** @typedef {{ flow: number, date: string, names: string[] }} Failure */

/**
 * The flows in which a job has failed on any of these dates, with the earliest date first.
 * @param {Grid} grid
 * @param {Set<string>} dates
 */
export function failuresOn(grid, dates) {
  /** @type {Map<number, Failure>} */
  const failures = new Map();
  for (const date of [...dates].sort()) {
    const column = grid.dates.indexOf(date);
    for (const row of grid.rows) {
      for (const flow of row.cells[column]?.failed_flows ?? []) {
        const names = failures.get(flow)?.names ?? [];
        failures.set(flow, { flow, date, names: [...names, jobOf(row)] });
      }
    }
  }
  return [...failures.values()];
}

/** @param {Failure[]} failures */
export function retryFlows(failures) {
  const tasks = failures.map(({ flow, date, names }) => ({
    label: `${dateName(date)}: ${names.join(", ")}`,
    send: () => call("POST", `flows/${flow}/retry`),
  }));
  const flows = counted(failures.length, "flow");
  async function submit() {
    await sendAll(tasks);
    toast(`Asked to retry ${flows}`);
  }
  const items = tasks.map((task) => h("li", {}, task.label));
  return dialog(
    { title: `Retry ${flows}?`, action: "Retry", submit },
    h("p", {}, "These jobs run again, the earliest date first, and then the jobs below them."),
    h("ul.sentences", {}, items),
  );
}

/**
 * Runs a job for each of its firings on these dates.
 * @param {Grid} grid
 * @param {string[]} dates
 * @param {number} [chosen] The job that is offered first.
 */
export function runForDates(grid, dates, chosen) {
  const form = new RunForm(grid, chosen);
  const tasks = dates.toSorted().map((date) => ({
    label: dateName(date),
    send: () => form.backfill(date, date),
  }));
  async function submit() {
    await sendAll(tasks);
    form.report();
  }
  const title = `Run a job for ${dates.length === 1 ? tasks[0].label : `${dates.length} dates`}`;
  const items = tasks.map((task) => h("li", {}, task.label));
  const list = dates.length > 1 && h("ul.sentences", {}, items);
  return dialog({ title, action: "Run", submit }, form.jobField, list, form.forceField);
}

/** Runs a job for each of its firings in a range of dates. @param {Grid} grid */
export function backfill(grid) {
  const form = new RunForm(grid);
  const from = h("input", { type: "date", name: "from", required: true });
  const to = h("input", { type: "date", name: "to", required: true, value: grid.today });
  async function submit() {
    await form.backfill(from.value, to.value);
    form.report();
  }
  const range = h("div.fields", {}, labelled("From", from), labelled("To", to));
  const options = { title: "Backfill a job", action: "Backfill", submit };
  return dialog(options, form.jobField, range, form.forceField);
}

/** The choice of a job, which both ways to run one for past dates share. */
class RunForm {
  #force = h("input", { type: "checkbox" });
  #job;
  #runsAsked = 0;

  /** @param {Grid} grid @param {number} [chosen] */
  constructor({ rows }, chosen) {
    this.#job = select({}, null);
    for (const row of rows) {
      this.#job.append(h("option", { value: row.job, selected: row.job === chosen }, jobOf(row)));
    }
    const help = `The job runs once for each of its firings, in order, also where it has succeeded
      before. The jobs below it run too.`;
    this.jobField = labelled("Job", this.#job, help);
    this.forceField = h("label.check", {}, this.#force, "Force: run without what it lacks");
  }

  /** @param {string} from @param {string} to */
  async backfill(from, to) {
    const body = { from, to, force: this.#force.checked };
    const runs = await call("POST", `jobs/${this.#job.value}/backfill`, body);
    if (runs.length === 0) throw new Refusal({ error: "The job had no firing then." });
    this.#runsAsked += runs.length;
  }

  report() {
    const name = this.#job.selectedOptions[0].text;
    toast(`Asked for ${counted(this.#runsAsked, "run")} of ${name}`);
  }
}

/**
 * Sends each task in turn, and takes it off the list. A refusal stops no other task. Only the
 * refused ones stay on the list, so pressing the button again repeats nothing that was done.
 * @param {{ label: string, send: () => Promise<unknown> }[]} tasks
 */
async function sendAll(tasks) {
  const total = tasks.length;
  const problems = [];
  for (const task of tasks.splice(0)) {
    try {
      await task.send();
    } catch (error) {
      if (!isUncertain(error)) tasks.push(task);
      problems.push(`${task.label}: ${messageOf(error)}`);
    }
  }
  if (problems.length === 0) return;
  const done = total - problems.length;
  if (done > 0) problems.unshift(`${done} of ${total} were started.`);
  throw new Refusal({ error: problems.join("\n") });
}
