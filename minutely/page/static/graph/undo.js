// Undo and redo. A snapshot is cheap, since an edit replaces a job or a list and never changes one.

import { isSame } from "../editor/changes.js";
import { areSameSteps } from "./step.js";

/**
 * @import { Draft } from "./draft.js"
 * @typedef {ReturnType<typeof snapshotOf>} Snapshot
 * @typedef {{ label: string, snapshot: Snapshot }} Entry
 */

export class UndoHistory {
  /** @type {Entry[]} */
  #done = [];
  /** @type {Entry[]} */
  #undone = [];
  #draft;

  /** @param {Draft} draft */
  constructor(draft) {
    this.#draft = draft;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /**
   * Makes an edit that can be undone. One that changes nothing is not remembered.
   * @param {string} label Says what is done, as in "delete load".
   * @param {() => void} edit
   */
  record(label, edit) {
    const snapshot = snapshotOf(this.#draft);
    edit();
    if (isUnchanged(this.#draft, snapshot)) return;
    this.#done.push({ label, snapshot });
    this.#undone = [];
  }

  /** Returns the label of the edit that was undone, if there was one. */
  undo() {
    return this.#move(this.#done, this.#undone);
  }

  /** Returns the label of the edit that was made again, if there was one. */
  redo() {
    return this.#move(this.#undone, this.#done);
  }

  /** Once the daemon's jobs have changed, going back to a snapshot would revert that change too. */
  clear() {
    this.#done = [];
    this.#undone = [];
  }

  /** @param {Entry[]} from @param {Entry[]} to */
  #move(from, to) {
    const entry = from.pop();
    if (!entry) return null;
    to.push({ label: entry.label, snapshot: snapshotOf(this.#draft) });
    restore(this.#draft, entry.snapshot);
    return entry.label;
  }
}

/** @param {Draft} draft */
function snapshotOf({ steps, deleted }) {
  const states = [...steps, ...deleted].map((step) => {
    const { job, parents, scheduleFrom } = step;
    return { step, job, parents, scheduleFrom };
  });
  return { steps, deleted, states };
}

/** @param {Draft} draft @param {Snapshot} snapshot */
function restore(draft, { steps, deleted, states }) {
  draft.steps = steps;
  draft.deleted = deleted;
  for (const { step, ...fields } of states) Object.assign(step, fields);
}

/** @param {Draft} draft @param {Snapshot} snapshot */
function isUnchanged(draft, { steps, states }) {
  if (draft.steps !== steps) return false;
  return states.every(
    ({ step, job, parents }) => isSame(step.job, job) && areSameSteps(step.parents, parents),
  );
}
