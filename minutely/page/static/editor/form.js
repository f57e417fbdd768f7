// The form for one job.

import { confirmFirst, dialog, STAY_OPEN } from "../dialog.js";
import { h } from "../dom.js";
import { Refusal } from "../errors.js";
import { ownerNotice } from "../parts.js";
import { LOCAL_ZONE, titleOf } from "../words.js";
import { isSame } from "./changes.js";
import { periodAmong } from "./period.js";
import { Picker } from "./picker.js";
import { hasPassed } from "./preview.js";
import { Section } from "./section.js";
import { Task } from "./task.js";

/**
 * Shows the form, and says whether it was saved.
 * @param {Fields} job
 * @param {(edited: Fields) => unknown} save Gets the whole job, with the untouched fields as they
 *   came.
 * @param {{ isStep?: boolean, extra?: Content }} [options] For a job in a drawing, the drawing
 *   says what it follows.
 */
export function editJob(job, save, { isStep = false, extra } = {}) {
  const isNew = !job.exec && !job.http;
  const common = new Section(job);
  const dates = new Section(job);
  const task = new Task(job);
  const usualSchedule = { cron: isStep ? "" : "0 9 * * *", timezone: LOCAL_ZONE };
  const picker = new Picker(isNew ? usualSchedule : job, () => ({ ...job, ...dates.edits() }));
  const rules = [isStep ? common.row("on") : common.row("after", "on"), common.row("when")];
  const dateRows = h("div.stack", {}, dates.row("starts", "ends"), dates.row("except"));
  dateRows.addEventListener("input", () => picker.update());
  const more = [dateRows, !isStep && rules, common.row("note"), task.settings, otherRows(common)];

  async function submit() {
    const edited = {
      ...job,
      ...common.edits(),
      ...dates.edits(),
      ...task.edits(),
      ...picker.read(),
    };
    if (!isStep) checkFollowing(edited);
    await checkOneOffTime(job, edited);
    const loss = task.loss();
    if (loss && !(await confirmFirst("Delete these settings?", loss, "Delete and go on"))) {
      return STAY_OPEN;
    }
    return save(isStep ? edited : withFittingPeriod(job, edited));
  }

  return dialog(
    { title: isNew ? "New job" : `Edit ${titleOf(job)}`, action: isStep ? "Done" : "Save", submit },
    ownerNotice(job),
    common.row("name", "project"),
    task.element,
    isStep && rules,
    picker.element,
    h("details", {}, h("summary", {}, "More settings"), h("div.stack", {}, more)),
    extra,
  );
}

/** @param {Section} section */
function otherRows(section) {
  return [
    section.row("timeout", "deadline", "max_delay"),
    section.row("retries", "retry_delay"),
    section.row("success", "no_retry"),
    section.row("overlap", "catchup", "jitter"),
    section.row("notify"),
    section.row("ping"),
    section.row("group", "priority", "output_limit"),
    section.row("shards", "nodes", "failover"),
  ];
}

/** @param {Fields} edited */
function checkFollowing(edited) {
  if (edited.cron || edited.after?.length) return;
  throw new Refusal({ field: "cron", error: "Choose a schedule, or name a job under Follows." });
}

/**
 * The daemon would take a time that has passed as missed, and might run the job at once.
 * @param {Fields} job
 * @param {Fields} edited
 */
async function checkOneOffTime(job, edited) {
  const hasNewZone = job.next && !isSame(job.timezone, edited.timezone);
  const hasNewTime = !isSame(job.cron, edited.cron) || hasNewZone;
  if (!hasNewTime || !(await hasPassed(edited))) return;
  const error = "That time has passed. Choose a later one. To run a job now, press Run.";
  throw new Refusal({ field: "cron", error });
}

/**
 * A period may name the followed jobs, so it changes with them.
 * @param {Fields} job
 * @param {Fields} edited
 */
function withFittingPeriod(job, edited) {
  if (!job.period || isSame(job.after, edited.after)) return edited;
  return { ...edited, period: periodAmong(job.period, edited.after ?? []) };
}
