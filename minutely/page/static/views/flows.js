// The list of flows.

import { get } from "../api.js";
import { render } from "../dom.js";
import { agePager, LIMIT, linkedFilters, onePage, stateChoice } from "../lists.js";
import { card, heading } from "../parts.js";
import { flowsTable } from "../tables.js";

const STATES = ["succeeded", "failed", "cancelled", "skipped", "running", "paused", "queued", "waiting"];

/**
 * The address has the filters of GET /flows.
 * @param {import("../page.js").Page} page
 */
export function show(page) {
  /** @returns {Promise<Flow[]>} */
  const load = () => get("flows", { ...page.query, limit: LIMIT });

  page.follow(load, (flows) => {
    render(
      page.root,
      heading("Flows", linkedFilters(page), stateChoice(page, STATES)),
      card(null, flowsTable(onePage(flows)), agePager(page, flows)),
    );
  });
}
