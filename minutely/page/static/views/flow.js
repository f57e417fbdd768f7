// One flow, as it runs.

import { call, get, queryOf } from "../api.js";
import { gantt } from "../charts/gantt.js";
import { button } from "../controls.js";
import { confirmFirst } from "../dialog.js";
import { h, render } from "../dom.js";
import { Graph } from "../graph/graph.js";
import { badge, card, heading, linkButton } from "../parts.js";
import { whyNotice, whyOf } from "../reasons.js";
import { may } from "../session.js";
import { runsTable } from "../tables.js";
import { FAILED_STATES, jobOf, localTime, tookOf } from "../words.js";

/** A box of several shards shows the first of these states that any shard has. */
const MOST_TELLING_FIRST = [
  "running",
  ...FAILED_STATES,
  "cancelled",
  "queued",
  "waiting",
  "succeeded",
  "skipped",
];
const RUNS_IN_TABLE = 20;
const DAYS_IN_SIGHT = 13; // The grid opens on today, and on so many dates before it.

/** @param {import("../page.js").Page} page */
export function show(page) {
  const above = h("div");
  const below = h("div");
  const graph = new Graph(page);
  let jumps = 0;
  page.root.append(above, card(null, graph.element), below);

  async function load() {
    /** @type {WholeFlow} */
    const flow = await get(`flows/${page.id}`);
    const { holdup } = flow;
    const why = holdup ? await whyOf(holdup.job, { run: holdup.id }) : null;
    return { flow, why };
  }

  /** @param {Awaited<ReturnType<typeof load>>} data */
  function draw({ flow, why }) {
    const failed = flow.runs.filter((run) => FAILED_STATES.includes(run.state));
    render(above, headingOf(flow), why && whyNotice(why));
    drawGraph(flow, failed);
    render(
      below,
      runsCard("What went wrong", failed),
      runsCard("What has not finished, and why", flow.runs.filter(isHeldBack)),
      card("Timeline", gantt(page, flow.runs)),
    );
  }

  /** @param {WholeFlow} flow @param {Run[]} failed */
  function drawGraph(flow, failed) {
    const failedKeys = [...new Set(failed.map((run) => keyOf(run.job)))];
    function jump() {
      graph.reveal(failedKeys[jumps % failedKeys.length]);
      jumps += 1;
    }
    const byJob = Map.groupBy(flow.runs, (run) => run.job);
    const tools = button("Go to the failed job", jump, { enabled: failed.length, repeats: true });
    graph.draw([...byJob.values()].map(boxOf), { start: failedKeys[0], tools });
  }

  page.follow(load, draw, 1);
}

/** @param {number} job */
function keyOf(job) {
  return `job-${job}`;
}

/** The drawing itself shows that a job waits for those above it. @param {Run} run */
function isHeldBack({ state, cause }) {
  return ["waiting", "queued", "skipped", "cancelled"].includes(state) && cause !== "parents";
}

/** @param {string} title @param {Run[]} runs */
function runsCard(title, runs) {
  if (runs.length === 0) return null;
  const all = linkButton(`runs?flow=${runs[0].flow}`, "All runs of the flow");
  return card(title, runsTable(runs.slice(0, RUNS_IN_TABLE)), runs.length > RUNS_IN_TABLE && all);
}

/** @param {WholeFlow} flow */
function headingOf(flow) {
  const [first] = flow.runs;
  const status = [badge(flow.state), h("span.hint", {}, `due ${localTime(flow.due)}`)];
  const daysAgo = (Date.now() - Date.parse(first.date)) / 86_400_000;
  const dates = queryOf({ to: daysAgo > DAYS_IN_SIGHT ? first.date : null });
  const workflow = linkButton(`workflows/${flow.job}${dates}`, "Workflow");
  const title = `Flow ${flow.id} of ${jobOf(first)}`;
  return heading(title, status, workflow, may("run") && buttonsOf(flow));
}

/** @param {WholeFlow} flow */
function buttonsOf(flow) {
  /** @param {string} verb */
  const steer = (verb) => call("POST", `flows/${flow.id}/${verb}`);
  function cancel() {
    const consequence = "Its running jobs are ended, and no other starts.";
    const title = `Cancel flow ${flow.id}?`;
    return confirmFirst(title, consequence, "Cancel the flow", () => steer("cancel"));
  }
  const isActive = flow.runs.some((run) => !run.ended);
  const isPaused = flow.state === "paused";
  return [
    button("Pause", () => steer("pause"), { enabled: isActive && !isPaused }),
    button("Resume", () => steer("resume"), { enabled: isPaused }),
    button("Cancel flow", cancel, { kind: "danger", enabled: isActive }),
    button("Retry failed", () => steer("retry"), { kind: "primary", enabled: flow.can_retry }),
  ];
}

/** @param {Run[]} shards The runs of one job. */
function boxOf(shards) {
  const rankOf = (/** @type {Run} */ run) => MOST_TELLING_FIRST.indexOf(run.state);
  const [run] = shards.toSorted((one, other) => rankOf(one) - rankOf(other));
  const hasReason = isHeldBack(run) || FAILED_STATES.includes(run.state);
  const content = h(
    `a.box.${run.state}`,
    { href: `#/runs/${run.id}` },
    h("strong", {}, jobOf(run)),
    h("span", {}, badge(run.state), " ", h("span.hint", {}, progressOf(run, shards))),
    hasReason && h("span.hint", {}, run.reason),
  );
  return { key: keyOf(run.job), name: jobOf(run), parents: run.after.map(keyOf), content };
}

/** @param {Run} run @param {Run[]} shards */
function progressOf(run, shards) {
  if (shards.length > 1) return `${shards.filter((each) => each.ended).length} of ${shards.length}`;
  return run.started ? tookOf(run) : null;
}
