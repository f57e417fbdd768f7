// What can be done to jobs: to one, or to several at once.

import { call, get, newKey } from "./api.js";
import { button, toast } from "./controls.js";
import { confirmFirst } from "./dialog.js";
import { changesOf, conflictOf, withChanges, withoutStaleMasks } from "./editor/changes.js";
import { isRefusal, Refusal } from "./errors.js";
import { go } from "./parts.js";
import { Saves } from "./saves.js";
import { may } from "./session.js";
import { counted, titleOf } from "./words.js";

const MOST_NAMES = 20;

/**
 * The buttons that the token allows.
 * @param {Job[]} jobs
 * @param {string} subject What their labels call the jobs.
 * @param {() => void} [afterwards] It is called when a button has done its work.
 */
export function jobButtons(jobs, subject, afterwards) {
  /**
   * @param {string} text
   * @param {Job[]} affected
   * @param {(affected: Job[]) => Promise<unknown>} work It gives false if the user has said no.
   */
  function buttonFor(text, affected, work) {
    async function act() {
      const outcome = await work(affected);
      if (outcome !== false) afterwards?.();
    }
    return button(text, act, { enabled: affected.length > 0, label: `${text} ${subject}` });
  }
  const paused = jobs.filter((job) => job.paused);
  const unpaused = jobs.filter((job) => !job.paused);
  return {
    steer: may("run") && [
      buttonFor("Run", jobs, run),
      buttonFor("Pause", unpaused, (affected) => setPaused(affected, true)),
      buttonFor("Resume", paused, (affected) => setPaused(affected, false)),
    ],
    edit: may("admin") && buttonFor("Edit", jobs, ([job]) => editStoredJob(job.id)),
    remove: may("admin") && buttonFor("Delete", jobs, remove),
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

export function createJob() {
  return editAndStore({});
}

/** @param {number} id */
export async function editStoredJob(id) {
  await editAndStore(await get(`jobs/${id}`));
}

/** @param {Fields} opened The job as the daemon has shown it, or nothing for a new job. */
async function editAndStore(opened) {
  /** @type {Saves<Fields>} */
  const saves = new Saves();
  // Only what differs from `saved` is sent. `stored` is the newest version that the page has seen.
  let saved = opened;
  let stored = opened;

  /** @param {Fields} edited */
  async function save(edited) {
    const lost = await saves.finishLost();
    if (lost) {
      saved = lost.note;
      stored = lost.answer;
    }
    const changes = changesOf(saved, edited);
    if (!stored.id)
      return saves.send({ method: "POST", path: "jobs", body: changes, note: edited });
    const fitting = withoutStaleMasks(changes, opened, stored);
    if (fitting !== changes && saved !== opened) {
      const advice = "To change the receivers again, close this form and open it anew.";
      throw new Refusal({ field: "notify", error: `The earlier save has worked. ${advice}` });
    }
    return patch(fitting, edited);
  }

  /**
   * After a conflict has been shown, saving again adds these changes to the other person's.
   * @param {Fields} changes
   * @param {Fields} edited
   */
  async function patch(changes, edited) {
    const path = `jobs/${stored.id}`;
    const body = { ...changes, revision: stored.revision };
    try {
      await saves.send({ method: "PATCH", path, body, note: edited });
    } catch (error) {
      if (!isRefusal(error, "conflict", "revision")) throw error;
      const before = stored;
      stored = await get(path);
      const conflict = conflictOf(before, stored, withChanges(before, changes));
      const advice = "Nothing was saved. Save again to add your changes to theirs.";
      throw new Refusal({ error: `${conflict} ${advice}` });
    }
  }

  if (await editJob(opened, save)) toast("Saved");
}

/** @param {Job[]} jobs */
async function run(jobs) {
  if (jobs.length === 1) {
    const started = await call("POST", `jobs/${jobs[0].id}/run`);
    return go(`runs/${started.id}`);
  }
  // If one is refused or unanswered, pressing again goes on from that one, and repeats no run.
  const left = jobs.map((job) => ({ id: job.id, key: newKey() }));
  async function startAll() {
    while (left.length) {
      const { id, key } = left[0];
      await call("POST", `jobs/${id}/run`, {}, { key });
      left.shift();
    }
    toast(`Asked ${counted(jobs.length, "job")} to run`);
  }
  return confirmFirst(`Run ${counted(jobs.length, "job")} now?`, namesOf(jobs), "Run", startAll);
}

/** @param {Job[]} jobs @param {boolean} paused */
async function setPaused(jobs, paused) {
  const changes = jobs.map(({ id }) => ({ id, paused }));
  await call("PATCH", "jobs", changes);
  if (jobs.length > 1) toast(`${paused ? "Paused" : "Resumed"} ${counted(jobs.length, "job")}`);
}

/** @param {Job[]} jobs */
function remove(jobs) {
  async function submit() {
    try {
      await call("DELETE", "jobs", { id: jobs.map((job) => job.id) });
    } catch (error) {
      if (!isRefusal(error, "conflict")) throw error;
      const advice = "Select them too, or delete the job in the drawing of its workflow.";
      throw new Refusal({ error: `Other jobs follow. ${advice}` });
    }
    if (location.hash.startsWith("#/jobs/")) go("jobs");
  }
  const subject = jobs.length === 1 ? titleOf(jobs[0]) : counted(jobs.length, "job");
  const consequence = `${namesOf(jobs)} will not fire again. A command that is running finishes.`;
  return confirmFirst(`Delete ${subject}?`, consequence, "Delete", submit);
}

/** @param {Job[]} jobs */
function namesOf(jobs) {
  const names = jobs.slice(0, MOST_NAMES).map(titleOf).join(", ");
  const unnamed = jobs.length - MOST_NAMES;
  return unnamed > 0 ? `${names} and ${unnamed.toLocaleString()} more` : names;
}
