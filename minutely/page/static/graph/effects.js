// What saving a draft would change about when its jobs run, in sentences. Each stored job's rule is
// put into words as it was and as it would be, so no kind of edit needs a warning of its own.

import { conditionOf, isElse } from "./branches.js";
import { neededOf } from "./edge.js";
import { namesOf, Step, unique } from "./step.js";

/** @import { Draft } from "./draft.js" */

/** @type {Record<string, string>} */
const RESULTS = { success: "a success", failure: "a failure", always: "the end" };

/**
 * One sentence or two for each stored job that would run at other times than it does now.
 * @param {Draft} draft
 */
export function effectsOf(draft) {
  if (!draft.isChanged) return [];
  const storedOf = asStored([...draft.steps, ...draft.deleted]);
  const before = rulesOf([...storedOf.values()]);
  const after = rulesOf(draft.steps);
  const effects = [];
  const stopped = [];
  for (const [step, stored] of storedOf) {
    const was = before.get(stored);
    if (!after.has(step)) {
      effects.push(`${step.name} will be deleted for good. It ran ${was}.`);
    } else if (after.get(step) !== was) {
      effects.push(`${step.name} will run ${after.get(step)}. Until now it ran ${was}.`);
    }
    if (after.has(step) && runsByItself(stored) && !runsByItself(step)) stopped.push(step);
  }
  if (stopped.length > 0) effects.push(`No schedule will start ${namesOf(stopped)} any more.`);
  return effects;
}

/**
 * What looks like a mistake in a drawing, whether or not it was edited.
 * @param {Step[]} steps
 */
export function warningsOf(steps) {
  const alone = steps.filter((step) => isElse(step) && !conditionOf(step, steps));
  const idle = unique(steps.flatMap(idleFirstsAbove));
  return [
    ...alone.map(({ name }) => `${name} has no condition beside it, so its else always holds.`),
    ...idle.map(
      ({ name }) => `${name} has no schedule, so the jobs below wait until it is run by hand.`,
    ),
  ];
}

/**
 * The jobs without a schedule that a step waits for, although a schedule also leads to that step.
 * @param {Step} step
 */
function idleFirstsAbove(step) {
  if (!step.isScheduled && step.parents.length < 2) return [];
  const firsts = step.parents.flatMap((parent) => parent.firsts());
  const isExpected = step.isScheduled || firsts.some((first) => first.isScheduled);
  return isExpected ? firsts.filter((first) => !first.isScheduled) : [];
}

/**
 * For each stored step, a copy as the daemon has it. A new name changes no rule, so it is kept.
 * @param {Step[]} steps
 */
function asStored(steps) {
  /** @type {Map<Step, Step>} */
  const copies = new Map();
  for (const step of steps.filter((each) => each.stored.id)) {
    const copy = new Step({ ...step.stored, name: step.job.name });
    copy.stored = step.stored;
    copies.set(step, copy);
  }
  for (const [step, copy] of copies) {
    copy.parents = step.storedParents.flatMap((parent) => copies.get(parent) ?? []);
  }
  return copies;
}

/**
 * When each step runs, as in "after a success of extract, if rows > 0".
 * @param {Step[]} steps
 */
function rulesOf(steps) {
  const flowStarts = new Map();
  /** @type {Map<Step, string>} */
  const rules = new Map();
  for (const step of steps) {
    const parts = [];
    if (step.isFirst) parts.push(scheduleOf(step));
    if (step.parents.length > 0) parts.push(waitOf(step, step.flowStart(flowStarts) === step));
    const condition = conditionOf(step, steps);
    if (condition) parts.push(`if ${condition}`);
    if (step.job.paused) parts.push("unless it stays paused");
    rules.set(step, parts.join(", "));
  }
  return rules;
}

/** @param {Step} step */
function scheduleOf({ isScheduled, job }) {
  if (!isScheduled) return "only by hand";
  const parts = [`on the schedule ${job.cron}`];
  if (job.timezone) parts.push(`(${job.timezone})`);
  if (job.starts) parts.push(`from ${job.starts}`);
  if (job.ends) parts.push(`until ${job.ends}`);
  if (job.except?.length) parts.push(`except ${job.except.join(", ")}`);
  return parts.join(" ");
}

/** @param {Step} step @param {boolean} hasOwnFlow */
function waitOf(step, hasOwnFlow) {
  const parents = step.parents.toSorted((a, b) => a.name.localeCompare(b.name));
  if (!hasOwnFlow) return `after ${RESULTS[step.on]} of ${namesOf(parents)}`;
  return `after ${parents.map((parent) => neededOf(parent, step)).join(" and ")}`;
}

/** @param {Step} step */
function runsByItself(step) {
  return step.firsts().every((first) => first.isScheduled);
}
