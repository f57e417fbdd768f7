// Which jobs of a list are ticked. A button acts on no job that the user does not see, unless they
// have asked for all that match and have been shown how many those are.

import { jobButtons } from "./actions.js";
import { button, refresh } from "./controls.js";
import { h } from "./dom.js";
import { counted, titleOf } from "./words.js";

export class Selection {
  /** @type {Set<number>} */
  #ticked = new Set();
  /**
   * The jobs of all pages, while those are selected, and the filters that they matched.
   * @type {{ jobs: Job[], filters: string } | null}
   */
  #allPages = null;
  /** @type {Job[]} */
  #inSight = [];
  #filters = "";

  /**
   * A job that goes out of sight loses its tick for good.
   * @param {Job[]} jobs
   * @param {string} filters
   */
  keepOnly(jobs, filters) {
    this.#inSight = jobs;
    this.#filters = filters;
    this.#ticked = new Set(jobs.map((job) => job.id).filter((id) => this.#ticked.has(id)));
    if (this.#allPages?.filters !== filters) this.#allPages = null;
  }

  /** @param {Job} job */
  boxFor(job) {
    return this.#box([job], `Select ${titleOf(job)}`);
  }

  /**
   * The box that ticks the whole page, and the buttons for the selected jobs.
   * @param {(() => Promise<Job[]>) | null} loadAllPages Null if the list has one page.
   */
  bar(loadAllPages) {
    const tickedJobs = this.#inSight.filter((job) => this.#ticked.has(job.id));
    const jobs = this.#allPages?.jobs ?? tickedJobs;
    const { steer, remove } = jobButtons(jobs, "selected", () => this.#endAllPages());
    const label = loadAllPages ? "Select this page" : "Select all";
    const where = this.#allPages ? "on all pages" : "on this page";
    const count = `${counted(jobs.length, "job")} selected ${loadAllPages ? where : ""}`;
    const box = h("label.check", {}, this.#box(this.#inSight, label), jobs.length ? count : label);
    const isPageTicked = tickedJobs.length === this.#inSight.length;
    const offer = loadAllPages && isPageTicked && this.#allPagesButton(loadAllPages);
    return h(
      "div.bulk",
      {},
      h("div.actions", {}, box, offer),
      h("div.actions.quiet", {}, steer, remove),
    );
  }

  /** @param {() => Promise<Job[]>} loadAllPages */
  #allPagesButton(loadAllPages) {
    const select = async () => {
      const filters = this.#filters;
      this.#allPages = { jobs: await loadAllPages(), filters };
    };
    return button("Select all pages", select, { kind: "chip", enabled: !this.#allPages });
  }

  /** The other pages are not kept up to date, so their selection lasts for one action. */
  #endAllPages() {
    if (this.#allPages) this.#ticked.clear();
    this.#allPages = null;
  }

  /** @param {Job[]} jobs @param {string} label */
  #box(jobs, label) {
    /** @param {Fields} event */
    const onchange = ({ target }) => {
      this.#allPages = null;
      for (const { id } of jobs) {
        if (target.checked) this.#ticked.add(id);
        else this.#ticked.delete(id);
      }
      refresh();
    };
    const checked = jobs.every((job) => this.#ticked.has(job.id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }
}
