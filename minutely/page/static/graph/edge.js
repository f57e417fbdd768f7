// The dialog of an edge: its period, and the ways to split or remove it.

import { labelled, select } from "../controls.js";
import { dialog } from "../dialog.js";
import { h } from "../dom.js";
import { closingButton } from "./closing.js";

/** @import { Step } from "./step.js" */

/**
 * For each word of `period`, which firings of the followed job it names.
 * @type {Record<string, string>}
 */
const FIRINGS = {
  today: "on the same date",
  yesterday: "on the day before",
  this_hour: "in the same hour",
  last_hour: "in the hour before",
  this_week: "in the same week",
  last_week: "in the week before",
  this_month: "in the same month",
  last_month: "in the month before",
};

/**
 * What each run of a job that follows another flow waits for, of one parent.
 * @param {Step} parent
 * @param {Step} child
 * @param {string | null} word
 */
export function neededOf(parent, child, word = child.wordFor(parent)) {
  if (!parent.firsts().some(repeats)) return `a new success of ${parent.name}`;
  const applies = word ?? (child.job.cron ? "latest" : "today");
  if (applies === "latest") return `the last firing of ${parent.name} since its own previous time`;
  return `all firings of ${parent.name} ${FIRINGS[applies]}`;
}

/** @param {Step} step */
function repeats(step) {
  return step.isScheduled && !/@(at|reboot)\b/i.test(step.job.cron);
}

/**
 * Asks what to do with an edge.
 * @param {Step} parent
 * @param {Step} child
 * @returns {Promise<{ action: "insert" | "remove" | "period" | null, word: string | null }>}
 */
export async function askAboutEdge(parent, child) {
  /** @type {"insert" | "remove" | "period" | null} */
  let action = null;
  const period = select(choicesFor(child), child.wordFor(parent) ?? "");
  const meaning = h("span", { role: "status" });
  function explain() {
    meaning.textContent = meaningOf(parent, child, period.value || null);
  }
  period.addEventListener("change", explain);
  explain();

  const insert = closingButton("Insert a job", () => {
    action = "insert";
  });
  const remove = closingButton(
    "Remove the edge",
    () => {
      action = "remove";
    },
    "danger",
  );
  const isDone = await dialog(
    { title: edgeTitle(parent, child), action: "Done" },
    labelled("Period", period, meaning),
    h("div.actions", {}, insert, remove),
  );
  return { action: isDone ? "period" : action, word: period.value || null };
}

/** @param {Step} parent @param {Step} child */
export function edgeTitle(parent, child) {
  return `The edge from ${parent.name} to ${child.name}`;
}

/** The word "latest" is only for a job with a schedule of its own. @param {Step} child */
function choicesFor(child) {
  const words = Object.keys(FIRINGS);
  if (child.job.cron) words.unshift("latest");
  const choices = words.map((word) => [word, word.replace("_", " ")]);
  return { "": "Not set", ...Object.fromEntries(choices) };
}

/**
 * Says what the child would wait for with this word on the edge.
 * @param {Step} parent
 * @param {Step} child
 * @param {string | null} word
 */
function meaningOf(parent, child, word) {
  const asItIs = child.job;
  child.setWord(parent, word);
  const hasOwnFlow = child.flowStart() === child;
  child.job = asItIs;
  if (!hasOwnFlow) return `${child.name} waits for the run of ${parent.name} in the same flow.`;
  return `Each run of ${child.name} waits for ${neededOf(parent, child, word)}.`;
}
