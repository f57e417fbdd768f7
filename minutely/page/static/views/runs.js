// The list of runs.

import { get } from "../api.js";
import { render } from "../dom.js";
import { agePager, LIMIT, linkedFilters, onePage, stateChoice } from "../lists.js";
import { card, heading } from "../parts.js";
import { runsTable } from "../tables.js";
import { STATES } from "../words.js";

/**
 * The address has the filters of GET /runs.
 * @param {import("../page.js").Page} page
 */
export function show(page) {
  /** @returns {Promise<Run[]>} */
  const load = () => get("runs", { ...page.query, limit: LIMIT });

  page.follow(load, (runs) => {
    render(
      page.root,
      heading("Runs", linkedFilters(page, runs), stateChoice(page, STATES)),
      card(null, runsTable(onePage(runs)), agePager(page, runs)),
    );
  });
}
