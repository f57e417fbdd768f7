// The grid of a workflow, with its buttons. The address has its dates and the cell that is open.

import { get } from "../api.js";
import { button } from "../controls.js";
import { h, render } from "../dom.js";
import { choice } from "../lists.js";
import { card } from "../parts.js";
import { may } from "../session.js";
import { counted } from "../words.js";
import { detailsOf, loadDetails } from "./details.js";
import { Sheet } from "./sheet.js";
import { daysAfter, legendOf } from "./states.js";
import { backfill, failuresOn, retryFlows, runForDates } from "./steering.js";

/**
 * @import { Details } from "./details.js"
 * @import { Place } from "./sheet.js"
 * @typedef {{ grid: Grid, details: Details | null }} GridData
 */

const LENGTHS = { "": "14 days", 7: "7 days", 30: "30 days", 90: "90 days" };

export class GridCard {
  #dates = h("div.actions");
  #tools = h("div.actions");
  #legend = h("div");
  #details = h("section.details", { tabindex: -1, "aria-label": "The open cell", hidden: true });
  #sheet = new Sheet({ onOpen: (place) => this.#open(place), onTick: () => this.#drawTools() });
  element = card(
    null,
    h("div.bar-of-card", {}, h("h2", {}, "Grid"), this.#dates),
    h("div.stack", {}, this.#sheet.element, this.#legend, this.#details, this.#tools),
  );
  /** @type {Grid} */
  #grid = { today: "", dates: [], rows: [] };
  #mustShowDetails = false;
  #page;

  /** @param {import("../page.js").Page} page */
  constructor(page) {
    this.#page = page;
    this.element.hidden = true;
    this.#details.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#close();
    });
  }

  /** @returns {Promise<GridData | null>} A workflow that is not saved yet has no grid. */
  async load() {
    const { id, query } = this.#page;
    if (id === "new") return null;
    /** @type {Grid} */
    const grid = await get(`jobs/${id}/grid`, { to: query.to, days: query.days });
    return { grid, details: await loadDetails(grid, Number(query.job), query.date) };
  }

  /** @param {GridData | null} data */
  draw(data) {
    this.element.hidden = !data;
    if (!data) return;
    const { grid, details } = data;
    this.#grid = grid;
    this.#sheet.draw(grid, details && { job: details.row.job, date: details.date });
    this.#drawDates();
    this.#drawTools();
    render(this.#legend, legendOf(statesIn(grid)));
    this.#details.hidden = !details;
    render(this.#details, details && detailsOf(grid, details, () => this.#close()));
    if (details && this.#mustShowDetails) {
      this.#mustShowDetails = false;
      this.#details.focus({ preventScroll: true });
      this.#details.scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {Place} place */
  #open(place) {
    this.#mustShowDetails = true;
    this.#sheet.draw(this.#grid, place);
    this.#page.filter(place);
  }

  #close() {
    this.#page.filter({ job: null, date: null });
    this.#sheet.focus();
  }

  #drawDates() {
    const { dates, today } = this.#grid;
    const last = dates[dates.length - 1];
    /** @param {number} days */
    const move = (days) => {
      // A second press may come before the first is drawn, so this starts from the address.
      const to = daysAfter(this.#page.query.to ?? today, days);
      this.#page.filter({ to: to < today ? to : null });
    };
    const later = { label: "Later dates", repeats: true, enabled: last < today };
    render(
      this.#dates,
      button("←", () => move(-dates.length), { label: "Earlier dates", repeats: true }),
      button("→", () => move(dates.length), later),
      choice(this.#page, "days", "Dates shown", LENGTHS),
    );
  }

  #drawTools() {
    this.element.classList.toggle("read-only", !may("run"));
    render(this.#tools, may("run") && this.#buttons());
  }

  #buttons() {
    const grid = this.#grid;
    const { ticked } = this.#sheet;
    const failedDates = grid.dates.filter((_, column) => hasFailure(grid, column));
    const failures = failuresOn(grid, ticked);
    const retry = () => this.#withTicked(retryFlows(failures));
    const run = () => this.#withTicked(runForDates(grid, [...ticked]));
    const count = ticked.size > 0 ? `${counted(ticked.size, "date")} ticked` : "No date is ticked";
    return [
      button("Tick failed dates", () => this.#tick(failedDates), { enabled: failedDates.length }),
      button("Retry ticked dates", retry, { enabled: failures.length }),
      button("Run ticked dates", run, { enabled: ticked.size }),
      button("Backfill", () => backfill(grid)),
      h("span.hint", { role: "status" }, count),
    ];
  }

  /** The ticks go once they have served. @param {Promise<boolean>} isSubmitted */
  async #withTicked(isSubmitted) {
    if (await isSubmitted) this.#tick([]);
  }

  /** @param {string[]} dates */
  #tick(dates) {
    this.#sheet.tick(dates);
    this.#drawTools();
  }
}

/** @param {Grid} grid @param {number} column */
function hasFailure({ rows }, column) {
  return rows.some((row) => row.cells[column]?.failed_flows);
}

/** What the legend has to explain. @param {Grid} grid */
function statesIn({ rows }) {
  /** @type {Set<string | null>} */
  const states = new Set();
  for (const { cells } of rows) {
    for (const cell of cells) {
      states.add(cell?.state ?? null);
      if (cell?.counts) states.add("several");
    }
  }
  return states;
}
