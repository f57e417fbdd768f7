// One run, with its output. The address may name an earlier attempt.

import { editStoredJob } from "../actions.js";
import { call, get, queryOf } from "../api.js";
import { button } from "../controls.js";
import { confirmFirst } from "../dialog.js";
import { h, render } from "../dom.js";
import { Output } from "../output.js";
import { badge, card, facts, heading, link, linkButton, table } from "../parts.js";
import { may } from "../session.js";
import { jobOf, localTime, stateName, tookOf } from "../words.js";

/** @import { Page } from "../page.js" */

const PRIORITY_STEP = 10;
const HIGHEST_PRIORITY = 1000;

/** @param {Page} page */
export function show(page) {
  const above = h("div");
  const below = h("div");
  const output = new Output();
  const outputCard = card("Output", output.element);
  outputCard.hidden = true;
  page.root.append(above, outputCard, below);

  async function load() {
    /** @type {Run} */
    const run = await get(`runs/${page.id}`);
    const shown = run.attempts.find((each) => String(each.attempt) === page.query.attempt) ?? run;
    const [isInWorkflow] = await Promise.all([
      hasOtherSteps(run),
      output.update(run.id, shown.attempt),
    ]);
    return { run, shown, isInWorkflow };
  }

  /** @param {Awaited<ReturnType<typeof load>>} data */
  function draw({ run, shown, isInWorkflow }) {
    const status = [
      badge(shown.state),
      run.attempt > 1 && h("span.tag", {}, `attempt ${shown.attempt} of ${run.attempt}`),
    ];
    const latest = link(`runs/${run.id}`, `The latest attempt: ${stateName(run.state)}.`);
    render(
      above,
      heading(
        `Run ${run.id} of ${jobOf(run)}`,
        status,
        isInWorkflow && linkButton(`flows/${run.flow}`, "Show flow"),
        buttons(page, run),
      ),
      shown !== run && h("p.notice", {}, "This is an earlier attempt. ", latest),
      card(
        null,
        shown.reason && h(`p.reason.${shown.state}`, {}, shown.reason),
        factsOf(run, shown),
      ),
    );
    outputCard.hidden = false;
    render(below, missingCard(run), variablesCard(run), attemptsCard(run));
  }

  page.follow(load, draw, 0.5);
}

/** @param {Run} run */
async function hasOtherSteps(run) {
  return run.flow !== run.id || (await get("runs", { flow: run.flow, limit: 2 })).length > 1;
}

/** @param {Page} page @param {Run} run */
function buttons(page, run) {
  const path = `runs/${run.id}`;
  const raise = () =>
    call("PATCH", path, { priority: Math.min(run.priority + PRIORITY_STEP, HIGHEST_PRIORITY) });
  const stop = () => call("POST", `${path}/cancel`);
  const cancel = () =>
    confirmFirst(
      `Cancel run ${run.id}?`,
      "If it has started, it is ended.",
      "Cancel the run",
      stop,
    );
  async function retry() {
    await call("POST", `${path}/retry`);
    page.filter({ attempt: null });
  }
  const steering = [
    button("Raise priority", raise, { enabled: run.state === "queued" }),
    button("Cancel run", cancel, {
      kind: "danger",
      enabled: !run.ended && run.cause !== "stopping",
    }),
    button("Retry", retry, { kind: "primary", enabled: run.ended }),
  ];
  return [may("admin") && button("Edit job", () => editStoredJob(run.job)), may("run") && steering];
}

/** @param {Run} run @param {Attempt} shown */
function factsOf(run, shown) {
  const awaited = (run.waits_for ?? []).map((id) => [link(`jobs/${id}`, `job ${id}`), " "]);
  return facts({
    Job: link(`jobs/${run.job}`, jobOf(run)),
    "Waits for": shown === run && awaited.length > 0 && awaited,
    "Exit status": shown.exit_code,
    "HTTP status": shown.http_status,
    Due: localTime(run.due),
    Date: run.date,
    Started: localTime(shown.started),
    Took: tookOf(shown),
    Node: shown.node && link("nodes", shown.node),
    Group: run.group && link(`runs${queryOf({ group: run.group, state: "running" })}`, run.group),
    Shard: run.shard || null,
    Priority: run.priority || null,
  });
}

/** The firings of its period that are not done. @param {Run} run */
function missingCard(run) {
  const rows = table(run.missing, (each) => `${each.job} ${each.due}`, {
    Job: (each) => link(`jobs/${each.job}`, `job ${each.job}`),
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
    Reason: (each) => each.reason ?? "–",
  });
  return run.attempts.length > 0 && card("Attempts", rows);
}
