// What can be done to jobs: to one, or to several at once.

import { call, get } from "./api.js";
import { button, toast } from "./controls.js";
import { Creation } from "./creation.js";
import { confirmFirst } from "./dialog.js";
import { changesOf, conflictOf, withChanges, withoutStaleMasks } from "./editor/changes.js";
import { isRefusal, Refusal } from "./errors.js";
import { go } from "./parts.js";
import { may } from "./session.js";
import { counted, titleOf } from "./words.js";

/**
 * The buttons that the token allows.
 * @param {Job[]} jobs
 * @param {string} subject What their labels call the jobs.
 */
export function jobButtons(jobs, subject) {
  /**
   * @param {string} text
   * @param {() => unknown} work
   * @param {boolean} enabled
   */
  const named = (text, work, enabled = jobs.length > 0) =>
    button(text, work, { enabled, label: `${text} ${subject}` });
  const paused = jobs.filter((job) => job.paused);
  const unpaused = jobs.filter((job) => !job.paused);
  return {
    steer: may("run") && [
      named("Run", () => run(jobs)),
      named("Pause", () => setPaused(unpaused, true), unpaused.length > 0),
      named("Resume", () => setPaused(paused, false), paused.length > 0),
    ],
    edit: may("admin") && named("Edit", () => editStoredJob(jobs[0].id)),
    remove: may("admin") && named("Delete", () => remove(jobs)),
  };
}

/**
 * Shows the job form, whose scripts no view waits for.
 * @type {typeof import("./editor/form.js").editJob}
 */
export async function editJob(job, save, options) {
  const form = await import("./editor/form.js");
  return form.editJob(job, save, options);
}

/** If a save has worked although its answer was lost, saving again sends only what was edited since. */
export async function createJob() {
  /** @type {Creation<Fields>} */
  const creation = new Creation();
  /** @type {{ made: Job[], note: Fields } | null} */
  let lost = null;
  /** @param {Fields} job */
  async function save(job) {
    lost ??= await creation.findLost();
    if (lost) return call("PATCH", `jobs/${lost.made[0].id}`, changesOf(lost.note, job));
    return creation.send({ method: "POST", body: changesOf({}, job), newJobs: [job], note: job });
  }
  if (await editJob({}, save)) toast("Saved");
}

/** Sends only what was edited. After a conflict has been shown, saving again adds that to the other change. */
export async function editStoredJob(/** @type {number} */ id) {
  const opened = await get(`jobs/${id}`);
  let known = opened;
  /** @param {Fields} edited */
  async function save(edited) {
    const changes = withoutStaleMasks(changesOf(opened, edited), opened, known);
    try {
      await call("PATCH", `jobs/${id}`, { ...changes, revision: known.revision });
    } catch (error) {
      if (!isRefusal(error, "conflict", "revision")) throw error;
      known = await get(`jobs/${id}`);
      const conflict = conflictOf(opened, known, withChanges(opened, changes));
      throw new Refusal({
        error: `${conflict} Nothing was saved. Save again to add your changes to theirs.`,
      });
    }
  }
  if (await editJob(opened, save)) toast("Saved");
}

/** @param {Job[]} jobs */
async function run(jobs) {
  /** @param {Job} job */
  const start = (job) => call("POST", `jobs/${job.id}/run`);
  if (jobs.length === 1) return go(`runs/${(await start(jobs[0])).id}`);
  const left = [...jobs]; // If one is refused, pressing again does not repeat those before it.
  async function startAll() {
    for (; left.length; left.shift()) await start(left[0]);
    toast(`Asked ${counted(jobs.length, "job")} to run`);
  }
  await confirmFirst(
    `Run ${counted(jobs.length, "job")} now?`,
    jobs.map(titleOf).join(", "),
    "Run",
    startAll,
  );
}

/** @param {Job[]} jobs @param {boolean} paused */
function setPaused(jobs, paused) {
  const changes = jobs.map(({ id }) => ({ id, paused }));
  return call("PATCH", "jobs", changes);
}

/** @param {Job[]} jobs */
async function remove(jobs) {
  async function submit() {
    try {
      await call("DELETE", "jobs", { id: jobs.map((job) => job.id) });
    } catch (error) {
      if (!isRefusal(error, "conflict")) throw error;
      throw new Refusal({
        error: "Other jobs follow. Select them too, or delete the step in its workflow.",
      });
    }
    if (location.hash.startsWith("#/jobs/")) go("jobs");
  }
  const title = `Delete ${jobs.length === 1 ? titleOf(jobs[0]) : counted(jobs.length, "job")}?`;
  const names = jobs.map(titleOf).join(", ");
  await confirmFirst(
    title,
    `${names} will not fire again. A command that is running finishes.`,
    "Delete",
    submit,
  );
}
