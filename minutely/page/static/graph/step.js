// One job of a drawing: as the daemon has it, and with the edits that are not saved yet.

import { changesOf, isObject } from "../editor/changes.js";
import { titleOf } from "../words.js";

let stepsMade = 0;

export class Step {
  key = `step-${++stepsMade}`;
  /**
   * The job as the daemon has it. For a new job this is empty.
   * @type {Fields}
   */
  stored = {};
  /** @type {Step[]} */
  storedParents = [];
  /** @type {Step[]} */
  parents = [];
  /**
   * The step whose schedule has moved here, until that move is saved.
   * @type {Step | null}
   */
  scheduleFrom = null;

  /**
   * An edit replaces `job` or `parents`, and never changes them in place. Undo relies on that.
   * @param {Fields} job The job with its edits. `parents` stands for its `after`.
   */
  constructor(job) {
    this.job = job;
  }

  get name() {
    return titleOf(this.job);
  }

  get on() {
    return this.job.on ?? "success";
  }

  get isScheduled() {
    return Boolean(this.job.cron) && this.job.cron !== "@manual";
  }

  /** Whether the job has a `cron` of its own, or follows nothing. */
  get isFirst() {
    return Boolean(this.job.cron) || this.parents.length === 0;
  }

  /** What another job's `after` calls this job. */
  get reference() {
    return this.job.name ?? this.job.id;
  }

  get isChanged() {
    return Object.keys(this.changes()).length > 0;
  }

  /** @param {Fields} fields */
  set(fields) {
    this.job = { ...this.job, ...fields };
  }

  /**
   * The word that the job's `period` has for one parent, if it has one.
   * @param {Step} parent
   * @returns {string | null}
   */
  wordFor(parent) {
    const { period } = this.job;
    if (!isObject(period)) return period ?? null;
    // The key may be from before the parent was renamed.
    const keys = [parent.job.name, parent.stored.name, parent.stored.id];
    const key = keys.find((each) => each && Object.hasOwn(period, each));
    return key ? period[key] : null;
  }

  /**
   * Sets the period on one edge, and keeps that of the other edges.
   * @param {Step} parent
   * @param {string | null} word
   */
  setWord(parent, word) {
    if (word === this.wordFor(parent)) return;
    this.#setWords((each) => (each === parent ? word : this.wordFor(each)));
  }

  /**
   * Follows other steps in place of one, and needs the same period of them.
   * @param {Step} parent
   * @param {Step[]} others
   */
  replaceParent(parent, others) {
    const added = without(others, this.parents);
    this.parents = this.parents.flatMap((each) => (each === parent ? added : [each]));
    if (isObject(this.job.period)) {
      this.#setWords((each) => this.wordFor(added.includes(each) ? parent : each));
    } else if (this.parents.length === 0 && this.job.period) {
      this.set({ period: null });
    }
  }

  /** @param {(parent: Step) => string | null} wordOf */
  #setWords(wordOf) {
    this.set({ period: this.#periodWith(wordOf) });
  }

  /** @param {(parent: Step) => string | null} wordOf */
  #periodWith(wordOf) {
    const named = this.parents.filter(wordOf);
    if (named.length === 0) return null;
    return Object.fromEntries(named.map((parent) => [parent.reference, wordOf(parent)]));
  }

  /** The fields that were edited, as PATCH takes them. */
  changes() {
    const job = { ...this.job };
    // The daemon takes no job that has neither a schedule nor a job to follow.
    if (!job.cron && this.parents.length === 0) job.cron = "@manual";
    if (areSameSteps(this.parents, this.storedParents)) return changesOf(this.stored, job);
    if (isObject(job.period)) job.period = this.#periodWith((parent) => this.wordFor(parent));
    const after = this.parents.map((parent) => parent.reference);
    return { ...changesOf(this.stored, job), after };
  }

  /** This step and all above it. With `upToSchedules`, none above a step that has a `cron`. */
  ancestry({ upToSchedules = false } = {}) {
    /** @type {Set<Step>} */
    const found = new Set([this]);
    for (const step of found) {
      if (upToSchedules && step.isFirst) continue;
      for (const parent of step.parents) found.add(parent);
    }
    return [...found];
  }

  /** The steps whose firing leads to this one. */
  firsts() {
    return this.ancestry({ upToSchedules: true }).filter((step) => step.isFirst);
  }

  /**
   * The step at which this one's flow begins. That is this step itself if it is a join.
   * @param {Map<Step, Step>} known The answers so far, so that a large drawing is walked once.
   * @returns {Step}
   */
  flowStart(known = new Map()) {
    const found = known.get(this);
    if (found) return found;
    known.set(this, this); // Edits by two people can close a circle, and this ends the walk.
    if (this.isFirst || this.job.period) return this;
    const starts = unique(this.parents.map((parent) => parent.flowStart(known)));
    const start = starts.length === 1 ? starts[0] : this;
    known.set(this, start);
    return start;
  }
}

/** @param {Step[]} steps @param {Step[]} unwanted */
export function without(steps, unwanted) {
  return steps.filter((step) => !unwanted.includes(step));
}

/** @param {Step[]} steps */
export function unique(steps) {
  return [...new Set(steps)];
}

/** @param {Step[]} some @param {Step[]} others */
export function areSameSteps(some, others) {
  return some.length === others.length && some.every((step) => others.includes(step));
}

const list = new Intl.ListFormat("en");

/** Their names, as in "a, b, and c". @param {Step[]} steps */
export function namesOf(steps) {
  return list.format(steps.map((step) => step.name));
}
