// A workflow while it is edited. It knows what the daemon has and what has been changed, and nothing of the page.

import { Creation } from "../creation.js";
import { changesOf, conflictOf, isObject, isSame, withChanges, withoutStaleMasks } from "../editor/changes.js";
import { periodAmong } from "../editor/period.js";
import { Refusal } from "../errors.js";
import { titleOf } from "../words.js";

/** @typedef {{ step: Step, job: Fields, parents: Step[] }} SentStep A step as it was when a save was sent. */

/** A new first step takes these with the schedule, since they are the first step's to decide for the whole flow. */
const FIRING_FIELDS = ["cron", "timezone", "jitter", "catchup", "overlap", "paused"];
let stepsMade = 0;

export class Step {
  key = `step-${++stepsMade}`;
  /**
   * As the daemon has it; empty for a new step.
   * @type {Fields}
   */
  stored = {};
  /** @type {Step[]} */
  storedParents = [];
  /** @type {Step[]} */
  parents = [];
  /**
   * The step whose schedule has moved here, until that is saved.
   * @type {Step | null}
   */
  scheduleFrom = null;

  /** @param {Fields} job With the edits. Its `after` is not read: `parents` stands for it. */
  constructor(job) {
    this.job = job;
  }

  get name() {
    return titleOf(this.job);
  }

  get isScheduled() {
    return Boolean(this.job.cron) && this.job.cron !== "@manual";
  }

  /** Whether a flow begins here. */
  get isFirst() {
    return Boolean(this.job.cron) || !this.parents.length;
  }

  /** What another step's `after` calls it. */
  get reference() {
    return this.job.name ?? this.job.id;
  }

  /** Whether it names a period, or follows steps of different firings. The daemon gives it flows of its own. */
  get isJoin() {
    if (this.job.period && !this.isFirst) return true;
    const firstCount = this.firsts().length;
    return this.parents.some((parent) => parent.firsts().length < firstCount);
  }

  /**
   * The word that its period has for this parent alone. The key may be from before the parent was renamed.
   * @param {Step} parent
   * @returns {string | undefined}
   */
  wordFor({ stored, job }) {
    if (!isObject(this.job.period)) return undefined;
    const key = [stored.name, stored.id, job.name].find((each) => each && Object.hasOwn(this.job.period, each));
    return key && this.job.period[key];
  }

  /**
   * Follows other steps in place of one, and needs the same period of them.
   * @param {Step} parent
   * @param {Step[]} others
   */
  replaceParent(parent, others) {
    const word = this.wordFor(parent);
    const added = without(others, this.parents);
    this.parents = this.parents.flatMap((each) => (each === parent ? added : [each]));
    if (!word) return;
    const words = Object.fromEntries(added.map((step) => [step.reference, word]));
    this.job = { ...this.job, period: { ...this.job.period, ...words } };
  }

  /** Its period, for the parents that it has now and by their present names. */
  #period() {
    const references = this.parents.map((parent) => parent.reference);
    if (!isObject(this.job.period)) return periodAmong(this.job.period, references);
    const words = this.parents.map((parent) => [parent.reference, this.wordFor(parent)]);
    return periodAmong(Object.fromEntries(words.filter(([, word]) => word)), references);
  }

  /** Only what was edited. A step is left without a trigger while its edges are redrawn, and gets one here. */
  changes() {
    const cron = this.job.cron ?? (this.parents.length ? null : "@manual");
    const hasSameParents =
      this.parents.length === this.storedParents.length && !without(this.parents, this.storedParents).length;
    if (hasSameParents) return changesOf(this.stored, { ...this.job, cron });
    const changes = changesOf(this.stored, { ...this.job, cron, period: this.#period() });
    return { ...changes, after: this.parents.map((parent) => parent.reference) };
  }

  get isChanged() {
    return Object.keys(this.changes()).length > 0;
  }

  /** Itself and all the steps above it. With `withinFlow`, none above where a flow begins. */
  ancestry({ withinFlow = false } = {}) {
    /** @type {Set<Step>} */
    const found = new Set([this]);
    for (const step of found) {
      if (withinFlow && step.isFirst) continue;
      for (const parent of step.parents) found.add(parent);
    }
    return [...found];
  }

  /** The steps whose firing leads to this one. */
  firsts() {
    return this.ancestry({ withinFlow: true }).filter((step) => step.isFirst);
  }
}

export class Draft {
  /** @type {Step[]} */
  steps = [];
  /**
   * Stored steps that saving will delete.
   * @type {Step[]}
   */
  deleted = [];
  /** @type {Creation<SentStep[]>} */
  creation = new Creation();

  get isChanged() {
    return this.deleted.length > 0 || this.steps.some((step) => step.isChanged);
  }

  /**
   * Takes in jobs as the daemon has them now. The edits stay, on top of them.
   * @param {Job[]} jobs
   */
  load(jobs) {
    const byId = new Map([...this.steps, ...this.deleted].map((step) => [step.stored.id, step]));
    const loaded = jobs.map((job) => {
      const step = byId.get(job.id) ?? this.add({});
      this.#update(step, job);
      return step;
    });
    const byReference = new Map();
    for (const step of loaded) byReference.set(String(step.stored.id), step).set(step.stored.name, step);
    for (const step of loaded) {
      const theirs = unique(step.stored.after.map((/** @type {unknown} */ parent) => byReference.get(String(parent))));
      const added = without(step.parents, step.storedParents);
      const removed = without(step.storedParents, step.parents);
      step.parents = unique([...without(theirs, removed), ...added]);
      step.storedParents = theirs;
    }
    for (const step of this.deleted) this.#moveUpFollowers(step); // Someone else may have given it a new one.
  }

  /**
   * Takes in one step's fields as the daemon has them now. An edit of its schedule goes where the schedule went.
   * @param {Step} step
   * @param {Job} theirs
   */
  #update(step, theirs) {
    const heirs = this.#heirsOf(step, theirs);
    for (const heir of heirs) {
      const untouched = FIRING_FIELDS.filter((name) => isSame(heir.job[name], step.stored[name]));
      heir.job = { ...heir.job, ...pick(theirs, untouched) };
    }
    const edits = withoutStaleMasks(changesOf(step.stored, step.job), step.stored, theirs);
    step.job = withChanges(theirs, edits);
    step.stored = theirs;
    if (heirs.length && !step.job.cron) step.job.paused = false; // A pause goes with the schedule.
  }

  /**
   * The steps that have taken over its schedule. None, if it has no schedule any more.
   * @param {Step} step
   * @param {Job} theirs
   */
  #heirsOf(step, theirs) {
    return theirs.cron ? this.steps.filter((other) => other.scheduleFrom === step && other.job.cron) : [];
  }

  /**
   * What others have done to the steps that were edited or deleted here.
   * @param {Job[]} jobs As the daemon has them now.
   */
  conflictsWith(jobs) {
    const touched = [...this.steps.filter((step) => step.isChanged), ...this.deleted];
    return touched.flatMap((step) => {
      const theirs = jobs.find((job) => job.id === step.stored.id);
      const isInConflict = theirs && theirs.revision !== step.stored.revision;
      return isInConflict ? [this.#conflictWith(step, theirs)] : [];
    });
  }

  /** @param {Step} step @param {Job} theirs */
  #conflictWith(step, theirs) {
    const edits = this.deleted.includes(step) ? {} : step.changes();
    const [heir] = this.#heirsOf(step, theirs);
    const schedule = heir && pick(heir.job, FIRING_FIELDS);
    const mine = { ...step.stored, ...edits, ...schedule, after: step.stored.after }; // Edges are merged, and never clash.
    return conflictOf(step.stored, theirs, mine);
  }

  /** @param {Fields} job */
  add(job) {
    const step = new Step(job);
    this.steps.push(step);
    return step;
  }

  /**
   * Steps follow one another by name.
   * @param {Fields} job
   * @param {Step} [step] The one that it is to be.
   */
  checkName(job, step) {
    if (!job.name && !job.id) throw new Refusal({ field: "name", error: "A step needs a name." });
    const others = [...this.steps, ...this.deleted].filter((other) => other !== step);
    if (others.some((other) => job.name && other.job.name === job.name)) {
      throw new Refusal({ code: "conflict", field: "name" });
    }
  }

  /**
   * The child keeps its `on` and `when`.
   * @param {Step} parent
   * @param {Step} child
   */
  join(parent, child) {
    if (parent === child || child.parents.includes(parent)) return;
    if (parent.ancestry().includes(child)) throw new Refusal({ code: "cycle" });
    const firsts = parent.firsts();
    const wouldNeverFire = child.isScheduled && !child.parents.length && !firsts.some((step) => step.isScheduled);
    if (wouldNeverFire) {
      for (const first of firsts) passSchedule(child, first);
      child.job = { ...child.job, paused: false }; // The pause was the schedule's, and has moved with it.
    }
    if (wouldNeverFire || !child.isScheduled) child.job = { ...child.job, cron: null };
    child.parents = [...child.parents, parent];
  }

  /** @param {Step} parent @param {Step} child */
  separate(parent, child) {
    child.parents = without(child.parents, [parent]);
  }

  /**
   * An `else` looks only at the steps beside it, so the new step takes over the child's side of such a choice.
   * @param {Step} step A new one.
   * @param {Step} parent
   * @param {Step} child
   */
  insert(step, parent, child) {
    const isBranch = child.job.when && [child, ...this.#beside(child)].some((each) => each.job.when === "else");
    if (isBranch && child.parents.length === 1 && !step.job.when) {
      step.job = { ...step.job, on: child.job.on, when: child.job.when };
      child.job = { ...child.job, on: "success", when: null };
    }
    step.parents = [parent];
    child.replaceParent(parent, [step]);
  }

  /** @param {Step} step */
  delete(step) {
    this.steps = without(this.steps, [step]);
    if (step.stored.id) this.deleted.push(step);
    this.#moveUpFollowers(step);
  }

  /**
   * They follow what it followed, and run when it would have.
   * @param {Step} step
   */
  #moveUpFollowers(step) {
    for (const child of this.steps.filter((each) => each.parents.includes(step))) {
      const followsOnlyIt = child.parents.length === 1 && !child.job.cron;
      child.replaceParent(step, step.parents);
      if (!followsOnlyIt || (child.job.on ?? "success") !== "success") continue;
      if (step.job.cron) passSchedule(step, child);
      const { when, period } = child.job;
      const on = step.job.on ?? child.job.on;
      child.job = { ...child.job, on, when: when ?? step.job.when, period: period ?? step.job.period };
    }
  }

  warnings() {
    const isLoneElse = (/** @type {Step} */ step) =>
      step.job.when === "else" && !this.#beside(step).some((other) => other.job.when);
    const always = this.steps
      .filter(isLoneElse)
      .map((step) => `${step.name} has no condition beside it, so its else always holds.`);
    return [...always, ...this.#idleWarnings()];
  }

  /** The other steps that follow the same ones. @param {Step} step */
  #beside(step) {
    const isBeside = (/** @type {Step} */ other) =>
      other.parents.length === step.parents.length && !without(other.parents, step.parents).length;
    return without(this.steps, [step]).filter(isBeside);
  }

  /** Where a step waits for a job that no schedule starts, although it also follows one that has a schedule. */
  #idleWarnings() {
    const joins = this.steps.filter((step) => step.parents.length > (step.isScheduled ? 0 : 1));
    const idle = joins.flatMap((step) => {
      const firsts = step.parents.flatMap((parent) => parent.firsts());
      const isExpected = step.isScheduled || firsts.some((first) => first.isScheduled);
      return isExpected ? firsts.filter((first) => !first.isScheduled) : [];
    });
    return unique(idle).map((step) => `${step.name} has no schedule, so the steps below wait until it is run by hand.`);
  }
}

/** @param {Step} from @param {Step} to */
function passSchedule(from, to) {
  to.job = { ...to.job, ...pick(from.job, FIRING_FIELDS) };
  const origin = from.scheduleFrom ?? from;
  to.scheduleFrom = origin === to ? null : origin;
}

/** Those of these fields that the job has. @param {Fields} job @param {string[]} names */
function pick(job, names) {
  return Object.fromEntries(Object.entries(job).filter(([name]) => names.includes(name)));
}

/** @param {Step[]} steps @param {Step[]} unwanted */
const without = (steps, unwanted) => steps.filter((step) => !unwanted.includes(step));

/** @param {Step[]} steps */
const unique = (steps) => [...new Set(steps)].filter(Boolean);
