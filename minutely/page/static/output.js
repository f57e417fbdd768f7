// A run's output, one part at a time. It opens at the end and follows what is printed, so the page
// holds little however long the output is.

import { get, queryOf, send } from "./api.js";
import { button } from "./controls.js";
import { h, render } from "./dom.js";
import { OutputSearch } from "./search.js";
import { size, withoutColours } from "./words.js";

const PART_BYTES = 65_536;
const MOST_BYTES_SHOWN = 300_000;
const BYTES_BEFORE_MATCH = 4000;

/**
 * Some of the output. The offsets count all the bytes that were printed.
 * @typedef {{ bytes: Uint8Array, start: number, end: number, total: number }} Part
 */

export class Output {
  #log = h("pre.output", { tabindex: 0, "aria-label": "Output", role: "log" });
  #tools = h("div.actions");
  #search = new OutputSearch(
    (query) => get(`${this.#path}/search`, { ...query, attempt: this.#attempt }),
    (offset) => this.#showLine(offset),
  );
  element = h("div.stack", {}, this.#search.element, this.#log, this.#tools);

  #path;
  #attempt = 0;
  #start = 0;
  #end = 0;
  #total = 0;
  #isFollowing = true;
  #decoder = new TextDecoder();
  /** Counts the user's moves. An answer that was asked for before the latest move is dropped. */
  #moves = 0;
  #isMoving = false;

  /** @param {string} run */
  constructor(run) {
    this.#path = `runs/${run}/output`;
  }

  /**
   * Fetches and shows what is new.
   * @param {number} attempt
   */
  async update(attempt) {
    if (attempt === this.#attempt) return this.#follow();
    this.#attempt = attempt;
    this.#search.clear();
    try {
      await this.#showEnd();
    } catch (error) {
      this.#attempt = 0;
      throw error;
    }
  }

  /** Text is only ever added here, so a selection in it stays. */
  async #follow() {
    if (this.#isMoving) return;
    const moves = this.#moves;
    const offset = this.#end;
    const part = await this.#fetch({ offset, limit: this.#isFollowing ? PART_BYTES : 1 });
    if (moves !== this.#moves || offset !== this.#end) return;
    const isReading = this.#isBeingRead();
    const isTooLong = part.total - this.#start > MOST_BYTES_SHOWN;
    if (this.#isFollowing && isTooLong && !isReading) return this.#showEnd();
    if (isTooLong) this.#isFollowing = false;
    if (this.#isFollowing && part.bytes.length) {
      this.#log.append(this.#decode(part.bytes));
      this.#end = part.end;
      if (!isReading) this.#scrollToEnd();
    }
    this.#total = part.total;
    this.#showTools();
  }

  #showEnd() {
    return this.#move([{ tail: PART_BYTES }], ([part]) => {
      this.#replaceText(part);
      this.#isFollowing = true;
      this.#scrollToEnd();
    });
  }

  #showEarlier() {
    return this.#move([{ tail: PART_BYTES, end: this.#start }], ([part]) => {
      this.#replaceText(part);
      this.#scrollToEnd();
    });
  }

  /** @param {number} offset */
  #showFrom(offset) {
    return this.#move([{ offset, limit: PART_BYTES }], ([part]) => {
      this.#replaceText(part);
      this.#log.scrollTop = 0;
    });
  }

  /**
   * Marks the line that begins at this offset, among the lines around it.
   * @param {number} offset
   */
  #showLine(offset) {
    const start = Math.max(0, offset - BYTES_BEFORE_MATCH);
    const fromLine = { offset, limit: PART_BYTES };
    const beforeLine = { tail: offset - start, end: offset };
    return this.#move(offset ? [fromLine, beforeLine] : [fromLine], ([rest, before]) => {
      this.#replaceText(before ?? { ...rest, bytes: new Uint8Array() });
      const text = this.#decode(rest.bytes);
      const [line] = text.split("\n", 1);
      const mark = h("mark", {}, line);
      this.#log.append(mark, text.slice(line.length));
      this.#end = rest.end;
      this.#isFollowing = false;
      this.#log.scrollTop = mark.offsetTop - this.#log.clientHeight / 3;
      this.#log.scrollIntoView({ block: "nearest" });
    });
  }

  /**
   * Fetches some parts and shows them, unless a later move has overtaken this one.
   * @param {Query[]} queries
   * @param {(parts: Part[]) => void} show
   */
  async #move(queries, show) {
    this.#moves += 1;
    const move = this.#moves;
    this.#isMoving = true;
    try {
      const parts = await Promise.all(queries.map((query) => this.#fetch(query)));
      if (move !== this.#moves) return;
      show(parts);
      this.#showTools();
    } finally {
      if (move === this.#moves) this.#isMoving = false;
    }
  }

  /** @param {Query} query @returns {Promise<Part>} */
  async #fetch(query) {
    const path = this.#path + queryOf({ ...query, attempt: this.#attempt });
    const { bytes, headers } = await send({ method: "GET", path });
    return {
      bytes: new Uint8Array(bytes),
      start: Number(headers.get("X-Offset")),
      end: Number(headers.get("X-Next-Offset")),
      total: Number(headers.get("X-Output-Size")),
    };
  }

  /** @param {Part} part */
  #replaceText({ bytes, start, end, total }) {
    const isNext = start > 0 && start === this.#end;
    // The decoder may hold the first bytes of a character, which only the next part completes.
    if (!isNext) this.#decoder = new TextDecoder();
    const skipped = isNext || start === 0 ? 0 : bytesOfCutCharacter(bytes);
    render(this.#log);
    if (bytes.length) this.#log.append(this.#decode(bytes.subarray(skipped)));
    this.#start = start + skipped;
    this.#end = end;
    this.#total = total;
    this.#isFollowing = end >= total;
  }

  /** @param {Uint8Array} bytes */
  #decode(bytes) {
    return withoutColours(this.#decoder.decode(bytes, { stream: true }));
  }

  #isBeingRead() {
    const log = this.#log;
    const isScrolledUp = log.scrollTop + log.clientHeight < log.scrollHeight - 30;
    const selection = getSelection();
    const hasSelection = selection && !selection.isCollapsed && selection.containsNode(log, true);
    return isScrolledUp || hasSelection;
  }

  /** The first part arrives before the view shows the log, and a hidden element cannot scroll. */
  #scrollToEnd() {
    const log = this.#log;
    log.scrollTop = log.scrollHeight;
    if (log.clientHeight) return;
    const watcher = new ResizeObserver(() => {
      log.scrollTop = log.scrollHeight;
      if (log.clientHeight) watcher.disconnect();
    });
    watcher.observe(log);
  }

  #showTools() {
    const earlier = { enabled: this.#start > 0, repeats: true };
    const later = { enabled: !this.#isFollowing && this.#end < this.#total, repeats: true };
    const moves = [
      button("Start", () => this.#showFrom(0), earlier),
      button("Earlier", () => this.#showEarlier(), earlier),
      button("Later", () => this.#showFrom(this.#end), later),
      button("End", () => this.#showEnd(), { ...later, enabled: !this.#isFollowing }),
    ];
    const isWhole = this.#start === 0 && this.#isFollowing;
    const bytes = `Bytes ${this.#start.toLocaleString()} to ${this.#end.toLocaleString()}`;
    const place = isWhole ? size(this.#total) : `${bytes} of ${size(this.#total)}`;
    const download = button("Download", () => this.#download());
    this.#search.element.hidden = this.#total === 0;
    this.#tools.hidden = this.#total === 0;
    render(this.#tools, !isWhole && moves, h("span.hint.place", {}, place), download);
  }

  /** A link cannot carry the token, so the daemon gives a short-lived one that needs none. */
  async #download() {
    const { url } = await get(`${this.#path}/link`, { attempt: this.#attempt });
    h("a", { href: url, download: "" }).click();
  }
}

/**
 * How many bytes at the start are the rest of an earlier character. In UTF-8 there are at most
 * three, and each begins with the bits 10.
 * @param {Uint8Array} bytes
 */
function bytesOfCutCharacter(bytes) {
  let count = 0;
  while (count < 3 && bytes[count] >> 6 === 0b10) count += 1;
  return count;
}
