// A workflow while it is edited. The draft knows what the daemon has and what has been changed. It
// knows nothing of the page.

import {
  changesOf,
  conflictOf,
  isSame,
  withChanges,
  withoutStaleMasks,
} from "../editor/changes.js";
import { Refusal } from "../errors.js";
import { Saves } from "../saves.js";
import { beside, both, conditionOf, isElse, keepConditions } from "./branches.js";
import { Step, unique, without } from "./step.js";
import { UndoHistory } from "./undo.js";

/** A new first job takes these with the schedule, since they decide for the whole flow. */
const FIRING_FIELDS = [
  "cron",
  "timezone",
  "jitter",
  "catchup",
  "overlap",
  "paused",
  "starts",
  "ends",
  "except",
  "max_delay",
];

export class Draft {
  /** @type {Step[]} */
  steps = [];
  /**
   * The stored steps that saving will delete.
   * @type {Step[]}
   */
  deleted = [];
  history = new UndoHistory(this);
  /** @type {Saves<import("./saving.js").Sent>} */
  saves = new Saves();
  /** A save had no clear answer, so the daemon may have more than `stored` says. */
  isInDoubt = false;

  get isChanged() {
    return this.isInDoubt || this.deleted.length > 0 || this.steps.some((step) => step.isChanged);
  }

  /**
   * Takes in jobs as the daemon has them now. The edits stay, on top of them.
   * @param {Job[]} jobs
   */
  load(jobs) {
    const byId = new Map([...this.steps, ...this.deleted].map((step) => [step.stored.id, step]));
    /** @type {Map<string, Step>} */
    const byReference = new Map();
    for (const job of jobs) {
      const step = byId.get(job.id) ?? this.add({});
      this.#updateFields(step, job);
      byReference.set(String(job.id), step);
      if (job.name) byReference.set(job.name, step);
    }
    for (const step of new Set(byReference.values())) updateParents(step, byReference);
    // Someone else may have given a deleted step a new follower.
    for (const step of this.deleted) this.#moveUpFollowers(step);
  }

  /**
   * An edit that someone else has made to a schedule goes where the schedule has gone.
   * @param {Step} step
   * @param {Job} theirs
   */
  #updateFields(step, theirs) {
    const heirs = this.#heirsOf(step, theirs);
    for (const heir of heirs) {
      const untouched = FIRING_FIELDS.filter((name) => isSame(heir.job[name], step.stored[name]));
      heir.set(pick(theirs, untouched));
    }
    const edits = withoutStaleMasks(changesOf(step.stored, step.job), step.stored, theirs);
    step.job = withChanges(theirs, edits);
    step.stored = theirs;
    if (heirs.length > 0 && !step.job.cron) dropSchedule(step);
  }

  /**
   * The steps that have taken over this one's schedule, if the daemon still has that schedule.
   * @param {Step} step
   * @param {Job} theirs
   */
  #heirsOf(step, theirs) {
    if (!theirs.cron) return [];
    return this.steps.filter((other) => other.scheduleFrom === step && other.job.cron);
  }

  /**
   * Says what others have done to the steps that were edited or deleted here.
   * @param {Job[]} jobs The jobs as the daemon has them now.
   */
  conflictsWith(jobs) {
    const conflicts = [];
    for (const step of [...this.steps.filter((each) => each.isChanged), ...this.deleted]) {
      const theirs = jobs.find((job) => job.id === step.stored.id);
      if (theirs && theirs.revision !== step.stored.revision) {
        conflicts.push(this.#conflictWith(step, theirs));
      }
    }
    return conflicts;
  }

  /** @param {Step} step @param {Job} theirs */
  #conflictWith(step, theirs) {
    const edits = this.deleted.includes(step) ? {} : step.changes();
    const [heir] = this.#heirsOf(step, theirs);
    const schedule = heir ? pick(heir.job, FIRING_FIELDS) : {};
    // Edges are merged, and so they never clash.
    const mine = { ...step.stored, ...edits, ...schedule, after: step.stored.after };
    return conflictOf(step.stored, theirs, mine);
  }

  /** @param {Fields} job */
  add(job) {
    const step = new Step(job);
    this.steps = [...this.steps, step];
    return step;
  }

  /**
   * Replaces a step's fields. Its followers keep the period that they need of it.
   * @param {Step} step
   * @param {Fields} job
   */
  edit(step, job) {
    const followers = this.#followersOf(step);
    const words = followers.map((follower) => follower.wordFor(step));
    step.job = job;
    followers.forEach((follower, index) => {
      follower.setWord(step, words[index]);
    });
  }

  /**
   * Jobs follow one another by name, so each needs a name of its own.
   * @param {Fields} job
   * @param {Step} [step] The step that is to have these fields, unless the job is new.
   */
  checkName(job, step) {
    if (!job.name && !job.id) {
      throw new Refusal({ field: "name", error: "A job in a workflow needs a name." });
    }
    const others = [...this.steps, ...this.deleted].filter((other) => other !== step);
    if (job.name && others.some((other) => other.job.name === job.name)) {
      throw new Refusal({ code: "conflict", field: "name" });
    }
  }

  /**
   * Adds an edge. A child that would otherwise never fire again passes its schedule up.
   * @param {Step} parent
   * @param {Step} child
   */
  join(parent, child) {
    if (parent === child || child.parents.includes(parent)) return;
    if (parent.ancestry().includes(child)) throw new Refusal({ code: "cycle" });
    const firsts = parent.firsts();
    const hasOnlySchedule = child.isScheduled && !firsts.some((step) => step.isScheduled);
    if (hasOnlySchedule && child.parents.length === 0) {
      for (const first of firsts) passSchedule(child, first);
      dropSchedule(child);
    } else if (!child.isScheduled) {
      child.set({ cron: null });
    }
    child.parents = [...child.parents, parent];
  }

  /** @param {Step} parent @param {Step} child */
  separate(parent, child) {
    child.replaceParent(parent, []);
  }

  /**
   * An `else` looks only at the jobs beside it, so the new step takes the child's side of a choice.
   * @param {Step} step The new step.
   * @param {Step} parent
   * @param {Step} child
   */
  insert(step, parent, child) {
    const isBranch = child.job.when && [child, ...beside(child, this.steps)].some(isElse);
    if (isBranch && child.parents.length === 1 && !step.job.when) {
      step.set({ on: child.job.on, when: child.job.when });
      child.set({ on: "success", when: null });
    }
    step.parents = [parent];
    child.replaceParent(parent, [step]);
  }

  /** @param {Step} step */
  delete(step) {
    this.#moveUpFollowers(step);
    if (step.stored.id) this.deleted = [...this.deleted, step];
  }

  /**
   * Takes a step out. Its followers then follow what it followed, and every job that is left keeps
   * the condition under which it ran.
   * @param {Step} step
   */
  #moveUpFollowers(step) {
    const left = without(this.steps, [step]);
    const meant = new Map(left.map((each) => [each, conditionOf(each, this.steps)]));
    const condition = conditionOf(step, this.steps);
    for (const child of this.#followersOf(step)) {
      const takesItsPlace = child.parents.length === 1 && !child.job.cron && child.on === "success";
      child.replaceParent(step, step.parents);
      if (takesItsPlace) {
        meant.set(child, both(condition, meant.get(child) ?? null));
        takePlace(step, child);
      }
    }
    this.steps = left;
    keepConditions(meant);
  }

  /** @param {Step} step */
  #followersOf(step) {
    return this.steps.filter((each) => each.parents.includes(step));
  }
}

/**
 * Takes in a step's edges as the daemon has them now. Those added or removed here stay so.
 * @param {Step} step
 * @param {Map<string, Step>} byReference
 */
function updateParents(step, byReference) {
  /** @type {(string | number)[]} */
  const after = step.stored.after;
  const theirs = unique(after.flatMap((parent) => byReference.get(String(parent)) ?? []));
  const added = without(step.parents, step.storedParents);
  const removed = without(step.storedParents, step.parents);
  step.parents = unique([...without(theirs, removed), ...added]);
  step.storedParents = theirs;
}

/** @param {Step} deleted @param {Step} heir */
function takePlace(deleted, heir) {
  if (deleted.job.cron) passSchedule(deleted, heir);
  heir.set({
    on: deleted.on,
    when: heir.job.when ?? deleted.job.when,
    period: heir.job.period ?? deleted.job.period,
  });
}

/** @param {Step} from @param {Step} to */
function passSchedule(from, to) {
  to.set(pick(from.job, FIRING_FIELDS));
  const origin = from.scheduleFrom ?? from;
  to.scheduleFrom = origin === to ? null : origin;
}

/** The pause and the dates belong to the schedule, and go with it. @param {Step} step */
function dropSchedule(step) {
  step.set({ cron: null, paused: false, starts: null, ends: null, except: [], max_delay: null });
}

/** Those of these fields that the job has. @param {Fields} job @param {string[]} names */
function pick(job, names) {
  return Object.fromEntries(Object.entries(job).filter(([name]) => names.includes(name)));
}
