// The difference between two versions of a job, as the merge patch that PATCH takes.

import { STATUS_FIELDS, titleOf } from "../words.js";

/**
 * The objects that a patch changes name by name, and those within them. Any other value is
 * replaced whole.
 */
const MERGED = { env: {}, period: {}, http: { headers: {} } };

/** @param {unknown} one @param {unknown} other */
export const isSame = (one, other) =>
  one === other || JSON.stringify(one ?? null) === JSON.stringify(other ?? null);

/** @param {unknown} value @returns {value is Fields} */
export const isObject = (value) => typeof value === "object" && value !== null;

/** A period may also be one word, and that has no entries to change. @param {unknown} value */
const entriesIn = (value) => (isObject(value) ? value : {});

/** The text of a write-only value, or the path of its file. @param {Secret} value */
export function textOf(value) {
  if (typeof value === "string") return value;
  return "file" in value ? value.file : value.secret;
}

/** @param {Secret} value */
export const isMask = (value) => /^\*\*\*\d*$/.test(textOf(value));

/**
 * A receiver's mask stands for a place in the list, so after another change to the list the mask
 * would mean another receiver.
 * @param {Fields} changes
 * @param {Fields} opened
 * @param {Fields} theirs
 */
export function withoutStaleMasks(changes, opened, theirs) {
  const { notify, ...others } = changes;
  const hasStaleMasks = notify?.some(isMask) && !isSame(opened.notify, theirs.notify);
  return hasStaleMasks ? others : changes;
}

/**
 * @param {Fields} before
 * @param {Fields} after
 * @param {Fields} merged
 * @returns {Fields}
 */
export function changesOf(before, after, merged = MERGED) {
  const names = Object.keys({ ...before, ...after }).filter(
    (name) => !isSame(before[name], after[name]),
  );
  /** @param {string} name */
  function changeOf(name) {
    const isMerged = Object.hasOwn(merged, name) && isObject(after[name]);
    if (isMerged) return changesOf(entriesIn(before[name]), after[name], merged[name]);
    return after[name] ?? null;
  }
  const sent = [...names, ...inferredFields(before, after, merged)];
  return Object.fromEntries(sent.map((name) => [name, changeOf(name)]));
}

/**
 * The daemon shows a call's usual method and timeout as if they had been chosen. When the field
 * that they follow from changes, they are sent too, or the saved job would differ from the form.
 * @param {Fields} before
 * @param {Fields} after
 * @param {Fields} merged Says which object this is: the job, its call, or a list of names.
 */
function inferredFields(before, after, merged) {
  if (merged === MERGED.http && !isSame(before.body, after.body)) return ["method"];
  if (merged === MERGED && before.http && !after.http) return ["timeout"];
  return [];
}

/**
 * @param {Fields} job
 * @param {Fields} changes
 * @param {Fields} merged
 * @returns {Fields}
 */
export function withChanges(job, changes, merged = MERGED) {
  const result = { ...job };
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) delete result[name];
    else if (!Object.hasOwn(merged, name) || !isObject(value)) result[name] = value;
    else result[name] = withChanges(entriesIn(job[name]), value, merged[name]);
  }
  return result;
}

/**
 * Says what someone else did to a job while it was being edited.
 * @param {Fields} opened
 * @param {Fields} theirs
 * @param {Fields} mine
 */
export function conflictOf(opened, theirs, mine) {
  const differing = Object.keys(changesOf(opened, theirs));
  const theirFields = differing.filter((name) => !STATUS_FIELDS.includes(name));
  const myChanges = changesOf(opened, mine);
  const keptChanges = withoutStaleMasks(myChanges, opened, theirs);
  const clashes = theirFields.filter((name) => name in keptChanges);
  // If no field differs, a secret has changed, since its mask reads the same before and after.
  const what = theirFields.join(", ") || "a secret";
  const sentences = [`Someone else has changed ${titleOf(opened)} (${what}).`];
  if (clashes.length) sentences.push(`You changed ${clashes.join(", ")} too, and yours would win.`);
  if (keptChanges !== myChanges) {
    sentences.push("Your change to the receivers no longer fits; make it again after saving.");
  }
  return sentences.join(" ");
}
