// Sends a draft to the daemon.

import { get } from "../api.js";
import { changesOf, withChanges } from "../editor/changes.js";
import { isRefusal, isUncertain, messageOf, Refusal } from "../errors.js";
import { without } from "./step.js";

/**
 * @import { Draft } from "./draft.js"
 * @import { Step } from "./step.js"
 * @typedef {{ step: Step, job: Fields, parents: Step[] }} SentStep A step as it was when sent.
 * @typedef {{ changed: SentStep[], deleted: Step[] }} Sent
 */

/**
 * Saves the changes and the deletions in one call, and so all of them or none. It throws unless
 * they are known to be saved.
 * @param {Draft} draft
 */
export async function saveDraft(draft) {
  await finishLostSave(draft);
  await saveChanges(draft);
  draft.history.clear();
  // A new name also changes the revision of the jobs that follow it. If reading those fails, the
  // save has still worked.
  await reload(draft).catch(() => null);
}

/**
 * Repeats a save that had no clear answer. Its key makes the daemon carry it out only once.
 * @param {Draft} draft
 */
async function finishLostSave(draft) {
  const lost = await draft.saves.finishLost();
  if (lost) {
    markAsStored(draft, lost.note, lost.answer);
    draft.history.clear();
    await reload(draft).catch(() => null);
  }
  draft.isInDoubt = false;
}

/** @param {Draft} draft @returns {Promise<void>} */
async function saveChanges(draft) {
  const changed = draft.steps.filter((step) => step.isChanged);
  changed.forEach(checkTrigger);
  const steps = [...changed, ...draft.deleted];
  if (steps.length === 0) return;
  try {
    await send(draft, changed);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (isUncertain(error)) throw doubt(draft, error);
    const culprit = steps.length === 1 ? steps[0] : steps[error.item ?? -1];
    const isDeletedAlready = isRefusal(error, "not_found") && draft.deleted.includes(culprit);
    if (!isDeletedAlready) {
      throw new Refusal({ error: `Nothing was saved. ${await explain(draft, error, culprit)}` });
    }
    draft.deleted = without(draft.deleted, [culprit]);
    await saveChanges(draft);
  }
}

/** What may have been saved cannot be undone. @param {Draft} draft @param {Refusal} error */
function doubt(draft, error) {
  draft.isInDoubt = true;
  draft.history.clear();
  const cause = isRefusal(error, "unanswered") ? "No answer came." : messageOf(error);
  const advice = "The save may have been done. Press Save again: nothing is done twice.";
  return new Refusal({ error: `${cause} ${advice}` });
}

/** @param {Step} step */
function checkTrigger({ name, on, parents }) {
  if (parents.length === 0 && on !== "success") {
    const error = `Nothing was saved. ${name} runs on ${on}, so it must follow a job.`;
    throw new Refusal({ error });
  }
}

/** @param {Draft} draft @param {Step[]} changed */
async function send(draft, changed) {
  const edits = changed.map((step) => ({ ...step.changes(), ...addressOf(step) }));
  const deletions = draft.deleted.map((step) => ({ ...addressOf(step), delete: true }));
  const note = {
    changed: changed.map((step) => ({ step, job: step.job, parents: step.parents })),
    deleted: draft.deleted,
  };
  const body = [...edits, ...deletions];
  const saved = await draft.saves.send({ method: "PATCH", path: "jobs", body, note });
  markAsStored(draft, note, saved);
}

/** @param {Step} step */
function addressOf({ stored }) {
  return { id: stored.id ?? null, revision: stored.revision };
}

/**
 * Takes in the answer to a save. What was edited since the save was sent stays an edit.
 * @param {Draft} draft
 * @param {Sent} sent
 * @param {Job[]} saved
 */
function markAsStored(draft, sent, saved) {
  draft.deleted = without(draft.deleted, sent.deleted);
  sent.changed.forEach(({ step, job, parents }, index) => {
    step.job = withChanges(saved[index], changesOf(job, step.job));
    step.stored = saved[index];
    step.storedParents = parents;
    step.scheduleFrom = null;
    const wasDroppedSince = !draft.steps.includes(step) && !draft.deleted.includes(step);
    if (wasDroppedSince) draft.deleted = [...draft.deleted, step];
  });
}

/**
 * Says why a save was refused. Another person's changes are brought in, under the draft's own.
 * @param {Draft} draft
 * @param {Refusal} error
 * @param {Step} [culprit]
 */
async function explain(draft, error, culprit) {
  if (isRefusal(error, "conflict", "revision")) {
    const jobs = await currentJobs(draft);
    const conflicts = draft.conflictsWith(jobs);
    takeIn(draft, jobs);
    return `${conflicts.join(" ")} Save again to add your changes to theirs.`;
  }
  if (await hasFoundNewFollower(draft, error)) {
    return "Another job has come to follow, and moves up in the drawing. Save again to finish.";
  }
  return culprit ? `${culprit.name}: ${messageOf(error)}` : messageOf(error);
}

/**
 * Whether a deletion was refused because someone else has given that job a follower.
 * @param {Draft} draft
 * @param {Refusal} error
 */
async function hasFoundNewFollower(draft, error) {
  const isAboutEdges = error.code === "conflict" && error.field !== "name";
  if (!isAboutEdges || draft.deleted.length === 0) return false;
  const countChanged = () => draft.steps.filter((step) => step.isChanged).length;
  const before = countChanged();
  await reload(draft);
  return countChanged() > before;
}

/** @param {Draft} draft */
async function reload(draft) {
  const jobs = await currentJobs(draft);
  const ids = new Set(jobs.map((job) => job.id));
  draft.steps = draft.steps.filter((step) => step.isChanged || ids.has(step.stored.id));
  draft.deleted = draft.deleted.filter((step) => ids.has(step.stored.id));
  takeIn(draft, jobs);
}

/** @param {Draft} draft @param {Job[]} jobs */
function takeIn(draft, jobs) {
  draft.load(jobs);
  draft.history.clear();
}

/**
 * A draft may hold several workflows that are not joined, and each takes one call.
 * @param {Draft} draft
 */
async function currentJobs(draft) {
  /** @type {Job[]} */
  const jobs = [];
  for (const { stored } of [...draft.steps, ...draft.deleted]) {
    const isRead = jobs.some((job) => job.id === stored.id);
    if (stored.id && !isRead) jobs.push(...(await workflowOf(stored.id)));
  }
  return jobs;
}

/** @param {number} id @returns {Promise<Job[]>} */
async function workflowOf(id) {
  try {
    return await get("jobs", { workflow: id });
  } catch (error) {
    if (isRefusal(error, "not_found")) return [];
    throw error;
  }
}
