// Conditions in a drawing. An `else` depends on the jobs beside it, so moving a job can change what
// the `else` of another job means.

import { areSameSteps } from "./step.js";

/** @import { Step } from "./step.js" */

/** @param {Step} step */
export function isElse(step) {
  return step.job.when?.trim() === "else";
}

/**
 * The other steps that follow the same steps, with the same `on`.
 * @param {Step} step
 * @param {Step[]} steps
 */
export function beside(step, steps) {
  const others = steps.filter((other) => other !== step && other.on === step.on);
  return others.filter((other) => areSameSteps(other.parents, step.parents));
}

/**
 * The step's condition, with an `else` written out. Null stands for one that always holds.
 * @param {Step} step
 * @param {Step[]} steps
 * @returns {string | null}
 */
export function conditionOf(step, steps) {
  if (!isElse(step)) return step.job.when || null;
  const branches = beside(step, steps).filter((other) => other.job.when && !isElse(other));
  const negations = unrepeated(branches.map((branch) => `not (${branch.job.when})`));
  return negations.join(" and ") || null;
}

/**
 * The condition that holds if both of these do.
 * @param {string | null} one
 * @param {string | null} other
 */
export function both(one, other) {
  if (one && other) return `(${one}) and (${other})`;
  return one ?? other;
}

/**
 * Gives each step the condition that it is meant to have. An `else` stays where it still says so.
 * @param {Map<Step, string | null>} meant
 */
export function keepConditions(meant) {
  const steps = [...meant.keys()];
  // Writing out one `else` changes what another beside it means, so look until all are right.
  for (;;) {
    const wrong = steps.filter((step) => conditionOf(step, steps) !== meant.get(step));
    if (wrong.length === 0) return;
    const step = wrong.find((each) => !isElse(each)) ?? wrong[0];
    step.set({ when: meant.get(step) });
  }
}

/** @param {string[]} texts */
function unrepeated(texts) {
  return [...new Set(texts)].sort();
}
