// A run's output, as it grows. Text is only ever added, so a selection in it stays.

import { queryOf, send } from "./api.js";
import { h } from "./dom.js";

const MOST_CHARACTERS = 300_000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: A terminal's colour codes start with one.
const COLOUR_CODE = /\x1b\[[\d;]*[mK]/g;

export class Output {
  element = h("pre.output", { tabindex: 0, "aria-label": "Output", role: "log" });
  #attempt = 0;
  #offset = 0;
  #decoder = new TextDecoder();

  /**
   * Fetches and shows what is new.
   * @param {number} run
   * @param {number} attempt
   */
  async update(run, attempt) {
    if (attempt !== this.#attempt) this.#startOver(attempt);
    const offset = this.#offset;
    const { bytes, headers } = await send({
      method: "GET",
      path: `runs/${run}/output${queryOf({ offset, attempt })}`,
    });
    const wasOvertaken = attempt !== this.#attempt || offset !== this.#offset;
    if (wasOvertaken || !bytes.byteLength) return;
    this.#offset = Number(headers.get("X-Next-Offset"));
    this.#append(this.#decoder.decode(bytes, { stream: true }).replace(COLOUR_CODE, ""));
  }

  /** @param {number} attempt */
  #startOver(attempt) {
    this.#attempt = attempt;
    this.#offset = 0;
    this.#decoder = new TextDecoder();
    this.element.replaceChildren();
  }

  /** @param {string} text */
  #append(text) {
    const { element } = this;
    const isAtEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - 30;
    const isSelected = !getSelection()?.isCollapsed && getSelection()?.containsNode(element, true);
    element.append(text);
    if (isSelected) return;
    while (element.childNodes.length > 1 && element.textContent.length > MOST_CHARACTERS)
      element.firstChild?.remove();
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
}
