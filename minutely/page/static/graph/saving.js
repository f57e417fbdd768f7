// Sends a draft to the daemon.

import { call, get, saveJobs } from "../api.js";
import { isRefusal, isUncertain, messageOf, Refusal } from "../errors.js";

/** @import { Draft, Step } from "./draft.js" */

/**
 * First all the changes, in one call; then the deletions, which nothing follows any more.
 * It throws if the changes are not known to be saved. If only the deletions are left, it says so in its result.
 * @param {Draft} draft
 * @returns {Promise<string>} Empty if all is done.
 */
export async function saveDraft(draft) {
  const changed = draft.steps.filter((step) => step.isChanged);
  changed.forEach(checkTrigger);
  await checkDeleted(draft);
  if (changed.length) {
    const saved = await sendChanges(draft, changed);
    changed.forEach((step, index) => {
      Object.assign(step, { job: saved[index], stored: saved[index], storedParents: step.parents, scheduleFrom: null });
    });
  }
  const refusal = await sendDeletions(draft);
  const isUpToDate = await reload(draft);
  if (!draft.deleted.length) return "";
  const done = changed.length ? "Your other changes are saved. " : "";
  return `${done}${explainDeletion(draft, refusal, isUpToDate)} Save again to finish.`;
}

/** @param {Step} step */
function checkTrigger(step) {
  const { on = "success" } = step.job;
  if (!step.parents.length && on !== "success") {
    throw new Refusal({ error: `Nothing was saved. ${step.name} runs on ${on}, so it must follow a step.` });
  }
}

/**
 * DELETE takes no revision, so look whether someone else has changed those steps, or deleted them already.
 * @param {Draft} draft
 */
async function checkDeleted(draft) {
  for (const step of [...draft.deleted]) {
    /** @type {Job | null} */
    const theirs = await get(`jobs/${step.stored.id}`).catch(nullIfGone);
    if (!theirs) {
      draft.deleted = draft.deleted.filter((other) => other !== step);
    } else if (theirs.revision !== step.stored.revision) {
      const conflict = draft.conflictWith(step, theirs);
      draft.update(step, theirs);
      throw new Refusal({ error: `Nothing was saved. ${conflict} Save again to delete it all the same.` });
    }
  }
}

/**
 * @param {Draft} draft
 * @param {Step[]} changed
 * @returns {Promise<Job[]>}
 */
async function sendChanges(draft, changed) {
  const items = changed.map((step) => ({
    ...step.changes(),
    id: step.stored.id ?? null,
    revision: step.stored.revision,
  }));
  try {
    return await saveJobs("PATCH", items);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (isUncertain(error) || error.code === "saved_before") throw withDeletionsLeft(error, draft);
    const step = changed.length === 1 ? changed[0] : changed[error.item ?? -1];
    const culprit = step ? `${step.name}: ` : "";
    const why = isRefusal(error, "conflict", "revision") ? await catchUp(draft) : culprit + messageOf(error);
    throw new Refusal({ error: `Nothing was saved. ${why}` });
  }
}

/** @param {Refusal} error @param {Draft} draft */
function withDeletionsLeft(error, { deleted }) {
  return deleted.length ? new Refusal({ error: `${error.message} Not deleted: ${namesOf(deleted)}.` }) : error;
}

/**
 * @param {Draft} draft
 * @returns {Promise<unknown>} Why it failed, if it did.
 */
async function sendDeletions(draft) {
  const ids = draft.deleted.map((step) => step.stored.id);
  try {
    if (ids.length) await call("DELETE", "jobs", { id: ids });
    draft.deleted = [];
    return null;
  } catch (error) {
    return error;
  }
}

/**
 * After a save, since a new name also changes the revision of the jobs that follow it. Says whether it could.
 * @param {Draft} draft
 */
async function reload(draft) {
  const jobs = await currentJobs(draft).catch(() => null);
  if (!jobs) return false;
  const ids = new Set(jobs.map((job) => job.id));
  draft.steps = draft.steps.filter((step) => step.isChanged || ids.has(step.stored.id));
  draft.deleted = draft.deleted.filter((step) => ids.has(step.stored.id));
  draft.load(jobs);
  return true;
}

/**
 * Shows the other person's changes under the draft's own.
 * @param {Draft} draft
 */
async function catchUp(draft) {
  const jobs = await currentJobs(draft);
  const conflicts = draft.conflictsWith(jobs);
  draft.load(jobs);
  return `${conflicts.join(" ")} Save again to add your changes to theirs.`;
}

/**
 * A draft may hold several workflows that are not joined.
 * @param {Draft} draft
 */
async function currentJobs(draft) {
  /** @type {Job[]} */
  const jobs = [];
  for (const { stored } of [...draft.steps, ...draft.deleted]) {
    if (!stored.id || jobs.some((job) => job.id === stored.id)) continue;
    const workflow = await get("jobs", { workflow: stored.id }).catch(nullIfGone);
    jobs.push(...(workflow ?? []));
  }
  return jobs;
}

/**
 * @param {Draft} draft
 * @param {unknown} refusal
 * @param {boolean} isUpToDate Whether the steps have been seen to be there still.
 */
function explainDeletion(draft, refusal, isUpToDate) {
  const names = namesOf(draft.deleted);
  if (isUncertain(refusal) && !isUpToDate) return `Perhaps not deleted: ${names}. The daemon gave no clear answer.`;
  const left = `Not deleted, and still able to run: ${names}.`;
  if (isRefusal(refusal, "unanswered")) return `${left} The connection broke.`;
  if (isRefusal(refusal, "conflict")) return `${left} Another job has come to follow, and moves up in the drawing.`;
  return `${left} ${messageOf(refusal)}`;
}

/** @param {Step[]} steps */
export const namesOf = (steps) => steps.map((step) => step.name).join(", ");

/** @param {unknown} error */
function nullIfGone(error) {
  if (!isRefusal(error, "not_found")) throw error;
  return null;
}
