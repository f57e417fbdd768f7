// The list of flows.

import { get } from "../api.js";
import { h, render } from "../dom.js";
import { agePager, LIMIT, linkedFilters, onePage, stateChoice } from "../lists.js";
import { badge, card, empty, heading, link, table } from "../parts.js";
import { reasonOf } from "../reasons.js";
import { jobOf, localTime } from "../words.js";

const STATES = [
  "succeeded",
  "failed",
  "cancelled",
  "skipped",
  "running",
  "paused",
  "queued",
  "waiting",
];

/**
 * The address has the filters of GET /flows.
 * @param {import("../page.js").Page} page
 */
export function show(page) {
  /** @returns {Promise<Flow[]>} */
  function load() {
    return get("flows", { ...page.query, limit: LIMIT });
  }

  /** @param {Flow[]} flows */
  function draw(flows) {
    const meaning = h("span.hint", {}, "A flow is one firing of a workflow.");
    render(
      page.root,
      heading("Flows", [meaning, linkedFilters(page, flows)], stateChoice(page, STATES)),
      card(null, flowsTable(onePage(flows)), agePager(page, flows)),
    );
  }

  page.follow(load, draw);
}

/** @param {Flow[]} flows */
function flowsTable(flows) {
  if (flows.length === 0) return empty("No flows.");
  return table(flows, (flow) => flow.id, {
    Flow: (flow) => link(`flows/${flow.id}`, `Flow ${flow.id}`),
    Workflow: (flow) => link(`workflows/${flow.job}`, jobOf(flow)),
    State: (flow) => badge(flow.state),
    Due: (flow) => localTime(flow.due),
    Ended: (flow) => localTime(flow.ended),
    Reason: ({ holdup }) => (holdup ? holdupOf(holdup) : "–"),
  });
}

/** @param {Run} run The run that keeps its flow from succeeding. */
function holdupOf(run) {
  return [link(`runs/${run.id}`, jobOf(run)), " ", h("span.hint", {}, reasonOf(run))];
}
