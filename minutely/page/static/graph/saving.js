// Sends a draft to the daemon.

import { get } from "../api.js";
import { withChanges } from "../editor/changes.js";
import { isRefusal, isUncertain, messageOf, Refusal } from "../errors.js";

/** @import { Draft, SentStep, Step } from "./draft.js" */

/**
 * Saves the changes and the deletions in one call, so all of them or none. It throws unless they are known to be saved.
 * @param {Draft} draft
 * @returns {Promise<void>}
 */
export async function saveDraft(draft) {
  await takeUpLostSave(draft);
  const changed = draft.steps.filter((step) => step.isChanged);
  changed.forEach(checkTrigger);
  const steps = [...changed, ...draft.deleted];
  try {
    if (steps.length) await send(draft, changed);
  } catch (error) {
    if (!(error instanceof Refusal) || isUncertain(error)) throw error;
    const culprit = steps.length === 1 ? steps[0] : steps[error.item ?? -1];
    const isDeletedAlready = isRefusal(error, "not_found") && draft.deleted.includes(culprit);
    if (!isDeletedAlready) throw new Refusal({ error: `Nothing was saved. ${await explain(draft, error, culprit)}` });
    draft.deleted = draft.deleted.filter((step) => step !== culprit);
    return saveDraft(draft);
  }
  // A new name also changes the revision of the jobs that follow it. If this fails, the save has still worked.
  await reload(draft).catch(() => null);
}

/** @param {Step} step */
function checkTrigger(step) {
  const { on = "success" } = step.job;
  if (!step.parents.length && on !== "success") {
    throw new Refusal({ error: `Nothing was saved. ${step.name} runs on ${on}, so it must follow a step.` });
  }
}

/**
 * @param {Draft} draft
 * @param {Step[]} changed
 */
async function send(draft, changed) {
  const address = (/** @type {Step} */ { stored }) => ({ id: stored.id ?? null, revision: stored.revision });
  const edits = changed.map((step) => ({ ...step.changes(), ...address(step) }));
  const deletions = draft.deleted.map((step) => ({ ...address(step), delete: true }));
  const note = changed.map((step) => ({ step, job: withChanges(step.stored, step.changes()), parents: step.parents }));
  const newJobs = edits.filter((item) => item.id === null);
  const saved = await draft.creation.send({ method: "PATCH", body: [...edits, ...deletions], newJobs, note });
  changed.forEach((step, index) => {
    Object.assign(step, { job: saved[index], stored: saved[index], storedParents: step.parents, scheduleFrom: null });
  });
  draft.deleted = [];
}

/**
 * If a save with no clear answer has worked, the draft goes on from there, with only what was edited since.
 * @param {Draft} draft
 */
async function takeUpLostSave(draft) {
  const lost = await draft.creation.findLost();
  if (!lost) return;
  const newIds = lost.made.map((job) => job.id);
  for (const sent of lost.note) markAsStored(draft, sent, sent.step.stored.id ?? newIds.shift());
  await reload(draft);
}

/**
 * @param {Draft} draft
 * @param {SentStep} sent
 * @param {number} id
 */
function markAsStored(draft, { step, job, parents }, id) {
  const stored = { ...job, id, after: step.job.after };
  Object.assign(step, { job: { ...step.job, id }, stored, storedParents: parents, scheduleFrom: null });
  const wasDroppedSince = !draft.steps.includes(step) && !draft.deleted.includes(step);
  if (wasDroppedSince) draft.deleted.push(step);
}

/**
 * Says why a save was refused. Another person's changes are brought in, under the draft's own.
 * @param {Draft} draft
 * @param {Refusal} error
 * @param {Step} [culprit]
 */
async function explain(draft, error, culprit) {
  if (error.code === "conflict" && error.field === "revision") {
    const jobs = await currentJobs(draft);
    const conflicts = draft.conflictsWith(jobs);
    draft.load(jobs);
    return `${conflicts.join(" ")} Save again to add your changes to theirs.`;
  }
  if (error.code === "conflict" && error.field !== "name" && draft.deleted.length) {
    const changedBefore = draft.steps.filter((step) => step.isChanged).length;
    await reload(draft);
    const hasNewFollower = draft.steps.filter((step) => step.isChanged).length > changedBefore;
    if (hasNewFollower) return "Another job has come to follow, and moves up in the drawing. Save again to finish.";
  }
  return culprit ? `${culprit.name}: ${messageOf(error)}` : messageOf(error);
}

/** @param {Draft} draft */
async function reload(draft) {
  const jobs = await currentJobs(draft);
  const ids = new Set(jobs.map((job) => job.id));
  draft.steps = draft.steps.filter((step) => step.isChanged || ids.has(step.stored.id));
  draft.deleted = draft.deleted.filter((step) => ids.has(step.stored.id));
  draft.load(jobs);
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

/** @param {Step[]} steps */
export const namesOf = (steps) => steps.map((step) => step.name).join(", ");

/** @param {unknown} error */
function nullIfGone(error) {
  if (!isRefusal(error, "not_found")) throw error;
  return null;
}
