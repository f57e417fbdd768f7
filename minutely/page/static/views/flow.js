// One flow, as it runs.

import { call, get } from "../api.js";
import { gantt } from "../charts/gantt.js";
import { button } from "../controls.js";
import { confirmFirst } from "../dialog.js";
import { h, render } from "../dom.js";
import { Graph } from "../graph/graph.js";
import { badge, card, heading, linkButton } from "../parts.js";
import { may } from "../session.js";
import { runsTable } from "../tables.js";
import { FAILED_STATES, jobOf, localTime, tookOf } from "../words.js";

const WENT_WRONG = [...FAILED_STATES, "cancelled"];
const MOST_TELLING_FIRST = ["running", ...WENT_WRONG, "queued", "waiting", "succeeded", "skipped"];
const RUNS_IN_TABLE = 20;

/** @param {import("../page.js").Page} page */
export function show(page) {
  const above = h("div");
  const below = h("div");
  const graph = new Graph(page);
  let jumps = 0;
  page.root.append(above, card(null, graph.element), below);

  /** @param {WholeFlow} flow */
  function draw(flow) {
    const failed = flow.runs.filter((run) => WENT_WRONG.includes(run.state));
    const failedKeys = [...new Set(failed.map((run) => keyOf(run.job)))];
    const jump = () => graph.reveal(failedKeys[jumps++ % failedKeys.length]);
    const status = [badge(flow.state), h("span.hint", {}, `due ${localTime(flow.due)}`)];
    const title = `Flow ${flow.id} of ${jobOf(flow.runs[0])}`;
    render(above, heading(title, status, linkButton(`workflows/${flow.job}`, "Workflow"), may("run") && buttons(flow)));

    const boxes = [...Map.groupBy(flow.runs, (run) => run.job).values()].map(boxOf);
    const tools = button("Go to the failed step", jump, { enabled: failed.length, repeats: true });
    graph.draw(boxes, { start: failedKeys[0], tools });

    const more = failed.length > RUNS_IN_TABLE && linkButton(`runs?flow=${flow.id}`, "All runs of the flow");
    render(
      below,
      failed.length > 0 && card("What went wrong", runsTable(failed.slice(0, RUNS_IN_TABLE)), more),
      card("Timeline", gantt(page, flow.runs)),
    );
  }

  page.follow(() => get(`flows/${page.id}`), draw, 1);
}

/** @param {number} job */
const keyOf = (job) => `job-${job}`;

/** @param {WholeFlow} flow */
function buttons(flow) {
  /** @param {string} verb */
  const steer = (verb) => () => call("POST", `flows/${flow.id}/${verb}`);
  const consequence = "Its running steps are ended, and no other starts.";
  const cancel = () => confirmFirst(`Cancel flow ${flow.id}?`, consequence, "Cancel the flow", steer("cancel"));
  const isActive = flow.runs.some((run) => !run.ended);
  return [
    button("Pause", steer("pause"), { enabled: isActive && flow.state !== "paused" }),
    button("Resume", steer("resume"), { enabled: flow.state === "paused" }),
    button("Cancel flow", cancel, { kind: "danger", enabled: isActive }),
    button("Retry failed", steer("retry"), { kind: "primary", enabled: flow.can_retry }),
  ];
}

/** @param {Run[]} shards The runs of one step. */
function boxOf(shards) {
  const rankOf = (/** @type {Run} */ run) => MOST_TELLING_FIRST.indexOf(run.state);
  const [run] = shards.toSorted((a, b) => rankOf(a) - rankOf(b));
  const ended = shards.filter((shard) => shard.ended);
  const detail = shards.length > 1 ? `${ended.length} of ${shards.length}` : run.started && tookOf(run);
  const caption = h("span", {}, badge(run.state), " ", h("span.hint", {}, detail));
  const content = h(
    `a.box.${run.state}`,
    { href: `#/runs/${run.id}`, title: run.reason },
    h("strong", {}, jobOf(run)),
    caption,
  );
  return { key: keyOf(run.job), name: jobOf(run), parents: run.after.map(keyOf), content };
}
