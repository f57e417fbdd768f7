// One run, with its output. The address may name an earlier attempt.

import { editStoredJob } from "../actions.js";
import { call, get, queryOf } from "../api.js";
import { button } from "../controls.js";
import { confirmFirst } from "../dialog.js";
import { h, render } from "../dom.js";
import { isRefusal } from "../errors.js";
import { Output } from "../output.js";
import { badge, card, facts, heading, link, linkButton, table } from "../parts.js";
import { reasonOf, whyNotice, whyOf } from "../reasons.js";
import { may } from "../session.js";
import { attemptOf } from "../tables.js";
import { duration, fromNow, jobOf, localTime, size, stateName, titleOf, tookOf } from "../words.js";

/** @import { Page } from "../page.js" */

const PRIORITY_STEP = 10;
const HIGHEST_PRIORITY = 1000;
/** In any other state, the run's own reason and its output say it all. */
const STATES_TO_EXPLAIN = ["waiting", "queued", "skipped", "cancelled"];

/** @param {Page} page */
export function show(page) {
  const above = h("div");
  const below = h("div");
  const output = new Output(String(page.id));
  const outputTitle = h("h2");
  const outputCard = card(null, outputTitle, output.element);
  outputCard.hidden = true;
  page.root.append(above, outputCard, below);
  /** @type {Map<number, string>} */
  const jobNames = new Map();

  async function load() {
    /** @type {Run} */
    const run = await get(`runs/${page.id}`);
    const shown = run.attempts.find((each) => String(each.attempt) === page.query.attempt) ?? run;
    // An attempt that has not started has no output, and the one before it shows what went wrong.
    const printer = shown.started ? shown : (run.attempts.at(-1) ?? run);
    const needsWhy = shown === run && STATES_TO_EXPLAIN.includes(run.state);
    const [why, isInWorkflow] = await Promise.all([
      needsWhy ? whyOf(run.job, { run: run.id }) : null,
      hasOtherJobs(run),
      output.update(printer.attempt),
      learnNames(run, jobNames),
    ]);
    return { run, shown, printer, why, isInWorkflow };
  }

  /** @param {Awaited<ReturnType<typeof load>>} data */
  function draw({ run, shown, printer, why, isInWorkflow }) {
    const attempt = shown === run ? attemptOf(run) : `attempt ${shown.attempt}`;
    const status = [badge(shown.state), attempt && h("span.tag", {}, attempt)];
    const toFlow = isInWorkflow && linkButton(`flows/${run.flow}`, "Show flow");
    const latest = link(`runs/${run.id}`, `The latest attempt: ${stateName(run.state)}.`);
    const reason = shown.reason && h(`p.reason.${shown.state}`, {}, shown.reason);
    render(
      above,
      heading(`Run ${run.id} of ${jobOf(run)}`, status, toFlow, buttons(page, run)),
      shown !== run && h("p.notice", {}, "This is an earlier attempt. ", latest),
      card(null, why ? whyNotice(why) : reason, factsOf(run, shown)),
    );
    render(outputTitle, printer === shown ? "Output" : `Output of attempt ${printer.attempt}`);
    outputCard.hidden = false;
    render(below, missingCard(run, jobNames), variablesCard(run), attemptsCard(run));
  }

  page.follow(load, draw, 0.5);
}

/** @param {Run} run */
async function hasOtherJobs(run) {
  if (run.flow !== run.id) return true;
  const runs = await get("runs", { flow: run.flow, limit: 2 });
  return runs.length > 1;
}

/**
 * Adds the names of the jobs whose firings the run lacks. Each is asked for only once.
 * @param {Run} run
 * @param {Map<number, string>} names
 */
function learnNames(run, names) {
  const unknown = new Set(run.missing.map((each) => each.job).filter((id) => !names.has(id)));
  return Promise.all([...unknown].map(async (id) => names.set(id, await nameOfJob(id))));
}

/** @param {number} id */
async function nameOfJob(id) {
  try {
    return titleOf(await get(`jobs/${id}`));
  } catch (error) {
    if (!isRefusal(error, "not_found")) throw error;
    return "a deleted job";
  }
}

/** @param {Page} page @param {Run} run */
function buttons(page, run) {
  const path = `runs/${run.id}`;
  function raise() {
    const priority = Math.min(run.priority + PRIORITY_STEP, HIGHEST_PRIORITY);
    return call("PATCH", path, { priority });
  }
  function cancel() {
    const stop = () => call("POST", `${path}/cancel`);
    const consequence = "If it has started, it is ended. It gets no further attempt.";
    return confirmFirst(`Cancel run ${run.id}?`, consequence, "Cancel the run", stop);
  }
  async function retry() {
    await call("POST", `${path}/retry`);
    page.filter({ attempt: null });
  }
  const canCancel = !run.ended && run.cause !== "stopping";
  const steering = [
    button("Raise priority", raise, { enabled: run.state === "queued" }),
    button("Cancel run", cancel, { kind: "danger", enabled: canCancel }),
    button("Retry", retry, { kind: "primary", enabled: run.ended || run.retry_at }),
  ];
  return [may("admin") && button("Edit job", () => editStoredJob(run.job)), may("run") && steering];
}

/** @param {Run} run @param {Attempt} shown */
function factsOf(run, shown) {
  const retryTime = shown === run && run.retry_at;
  const runsOfGroup = `runs${queryOf({ group: run.group, state: "running" })}`;
  return facts({
    Job: link(`jobs/${run.job}`, jobOf(run)),
    "Next attempt": retryTime && `${localTime(retryTime)} (${fromNow(retryTime)})`,
    "Exit status": shown.exit_code,
    "HTTP status": shown.http_status,
    Due: localTime(run.due),
    Date: run.date,
    Started: shown.started && localTime(shown.started),
    Took: shown.started && tookOf(shown),
    "CPU time": typeof shown.cpu_seconds === "number" && duration(shown.cpu_seconds),
    "Peak memory": shown.peak_memory ? size(shown.peak_memory) : null,
    Node: shown.node && link("nodes", shown.node),
    Group: run.group && link(runsOfGroup, run.group),
    Shard: run.shard || null,
    Priority: run.priority || null,
  });
}

/**
 * The firings of its period that are not done.
 * @param {Run} run
 * @param {Map<number, string>} jobNames
 */
function missingCard(run, jobNames) {
  const rows = table(run.missing, (each) => `${each.job} ${each.due}`, {
    Job: (each) => link(`jobs/${each.job}`, jobNames.get(each.job)),
    Due: (each) => localTime(each.due),
    Run: (each) => (each.run ? link(`runs/${each.run}`, `Run ${each.run}`) : "–"),
    State: (each) => (each.state ? badge(each.state) : "–"),
  });
  return run.missing.length > 0 && card("Missing", rows);
}

/** @param {Run} run */
function variablesCard(run) {
  const variables = Object.entries(run.vars ?? {});
  const rows = table(variables, ([name]) => name, {
    Name: ([name]) => h("code", {}, name),
    Value: ([, value]) => h("code", {}, String(value)),
  });
  return variables.length > 0 && card("Variables", rows);
}

/** @param {Run} run */
function attemptsCard(run) {
  const rows = table([...run.attempts, run], (each) => each.attempt, {
    Attempt: (each) => link(`runs/${run.id}?attempt=${each.attempt}`, `Attempt ${each.attempt}`),
    State: (each) => badge(each.state),
    Started: (each) => localTime(each.started),
    Took: tookOf,
    Node: (each) => each.node ?? "–",
    Reason: (each) => (each === run ? reasonOf(run) : each.reason) ?? "–",
  });
  return run.attempts.length > 0 && card("Attempts", rows);
}
