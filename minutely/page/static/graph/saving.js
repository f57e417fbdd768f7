// Sends a draft to the daemon.

import { call, get } from "../api.js";
import { conflictOf } from "../editor/changes.js";
import { isRefusal, messageOf, Refusal } from "../errors.js";

/** @import { Draft, Step } from "./draft.js" */

/** After these, the daemon may have stored the changes all the same. */
const UNCERTAIN = ["unanswered", "unavailable", "internal"];

/**
 * First all the changes, in one call; then the deletions, which nothing follows any more.
 * @param {Draft} draft
 */
export async function saveDraft(draft) {
  const changed = draft.steps.filter((step) => step.isChanged);
  changed.forEach(checkTrigger);
  await checkDeleted(draft);
  if (changed.length) {
    const saved = await sendChanges(draft, changed);
    changed.forEach((step, index) => {
      Object.assign(step, { job: saved[index], stored: saved[index], storedParents: step.parents });
    });
  }
  if (draft.deleted.length) {
    await call("DELETE", "jobs", { id: draft.deleted.map((step) => step.stored.id) }).catch(explainDeletion);
    draft.deleted = [];
  }
  draft.load(await currentJobs(draft)); // A new name also changes the revision of the jobs that follow it.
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
    const opened = step.stored;
    try {
      step.stored = await get(`jobs/${opened.id}`);
    } catch (error) {
      if (!isRefusal(error, "not_found")) throw error;
      draft.deleted = draft.deleted.filter((other) => other !== step);
    }
    if (step.stored.revision !== opened.revision) {
      const conflict = conflictOf(opened, step.stored, opened);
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
    return await call("PATCH", "jobs", items);
  } catch (error) {
    if (!(error instanceof Refusal) || UNCERTAIN.includes(error.code)) throw error;
    const step = changed.length === 1 ? changed[0] : changed[error.item ?? -1];
    const culprit = step ? `${step.name}: ` : "";
    const why = isRefusal(error, "conflict", "revision") ? await catchUp(draft) : culprit + messageOf(error);
    throw new Refusal({ error: `Nothing was saved. ${why}` });
  }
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
  for (const { stored } of draft.steps) {
    if (stored.id && !jobs.some((job) => job.id === stored.id))
      jobs.push(...(await get("jobs", { workflow: stored.id })));
  }
  return jobs;
}

/** @param {Error} error */
function explainDeletion(error) {
  const why = isRefusal(error, "conflict") ? "Another job has come to follow one of them." : error.message;
  throw new Refusal({ error: `The changes are saved, but deleting the steps failed. ${why}` });
}
