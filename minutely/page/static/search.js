// Searches a run's output. The daemon does the searching, so the page need not hold the output.

import { button } from "./controls.js";
import { h, render } from "./dom.js";
import { messageOf } from "./errors.js";
import { counted, withoutColours } from "./words.js";

/**
 * @typedef {{ offset: number, text: string }} Match
 * @typedef {{ matches: Match[], next_offset: number | null }} Findings
 */

export class OutputSearch {
  #input = h("input", {
    type: "search",
    placeholder: "Search the output",
    "aria-label": "Search the output",
  });
  #status = h("div.actions", { role: "status" });
  #list = h("div.matches");
  #ask;
  #showLine;
  /** Counts the searches. The answer to an earlier one is dropped. */
  #searches = 0;

  /**
   * @param {(query: Query) => Promise<Findings>} ask
   * @param {(offset: number) => unknown} showLine
   */
  constructor(ask, showLine) {
    this.#ask = ask;
    this.#showLine = showLine;
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      this.#search(this.#input.value, 0);
    };
    this.#input.addEventListener("input", () => this.clear());
    const form = h("form.actions.search", { onsubmit }, this.#input, h("button", {}, "Search"));
    this.element = h("div.stack", {}, form, this.#status, this.#list);
  }

  clear() {
    this.#searches += 1;
    render(this.#status);
    render(this.#list);
  }

  /** @param {string} text @param {number} offset */
  async #search(text, offset) {
    this.clear();
    if (!text) return;
    const search = this.#searches;
    render(this.#status, h("span.hint", {}, "Searching…"));
    try {
      const findings = await this.#ask({ q: text, offset });
      if (search === this.#searches) this.#show(findings, text, offset);
    } catch (error) {
      if (search === this.#searches) render(this.#status, h("p.problem", {}, messageOf(error)));
    }
  }

  /**
   * @param {Findings} findings
   * @param {string} text
   * @param {number} offset Where this search began.
   */
  #show({ matches, next_offset }, text, offset) {
    const lines = counted(matches.length, offset ? "more line" : "line");
    const summary = next_offset === null ? `Found ${lines}.` : `Found ${lines} so far.`;
    const more = next_offset !== null && button("Search on", () => this.#search(text, next_offset));
    render(this.#status, h("span.hint", {}, summary), more);
    const buttons = matches.map((match) => {
      const show = () => this.#showLine(match.offset);
      return button(withoutColours(match.text), show, { kind: "match", repeats: true });
    });
    render(this.#list, buttons);
  }
}
