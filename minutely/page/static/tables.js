// How jobs and runs look in the lists of several views.

import { h } from "./dom.js";
import { badge, empty, link, table } from "./parts.js";
import { reasonOf } from "./reasons.js";
import { fromNow, jobOf, localTime, tookOf, wallTime } from "./words.js";

/** @param {Job} job */
export function nextRunOf(job) {
  if (job.paused) return badge("paused");
  if (!job.next) return "–";
  const time = h("time", { datetime: job.next, title: localTime(job.next) }, fromNow(job.next));
  return [time, h("div.hint", {}, h("span.whole", {}, wallTime(job.next)), ` ${job.zone}`)];
}

/**
 * Which attempt a run is at, or null for the first. Before a retry, that attempt is still to come.
 * @param {Run} run
 */
export function attemptOf({ attempt, max_attempts, retry_at }) {
  if (retry_at) return `${attempt - 1} of ${max_attempts} attempts made`;
  return attempt > 1 ? `attempt ${attempt}` : null;
}

/** @param {Run[]} runs */
export function runsTable(runs) {
  if (!runs.length) return empty("No runs.");
  return table(runs, (run) => run.id, {
    Run: (run) => [
      link(`runs/${run.id}`, `Run ${run.id}`),
      run.attempt > 1 && h("span.tag", {}, attemptOf(run)),
    ],
    Job: (run) => link(`jobs/${run.job}`, jobOf(run)),
    State: (run) => badge(run.state),
    Due: (run) => localTime(run.due),
    Took: tookOf,
    Reason: (run) => h("span.hint", {}, reasonOf(run) ?? "–"),
  });
}
