// The cells of a grid, with dates across and jobs down. There may be tens of thousands, so a row
// gets its cells only when it is near the window, and one listener serves them all.

import { h, render } from "../dom.js";
import { link } from "../parts.js";
import { jobOf } from "../words.js";
import { cellText, dateName, SIGNS } from "./states.js";

/** @typedef {{ job: number, date: string }} Place */

/** These rows are filled at once, since they are about all that the window can show. */
const FIRST_ROWS = 20;
const PAGE_ROWS = 10;
const weekday = new Intl.DateTimeFormat(undefined, { weekday: "narrow", timeZone: "UTC" });
const month = new Intl.DateTimeFormat(undefined, { month: "short", timeZone: "UTC" });

/** How far each key moves, as rows down and dates across. @type {Record<string, number[]>} */
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-PAGE_ROWS, 0],
  PageDown: [PAGE_ROWS, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

export class Sheet {
  element = h("div.sheet", { role: "grid", "aria-label": "Each job on each date" });
  /**
   * The dates that are ticked.
   * @type {Set<string>}
   */
  ticked = new Set();
  /** @type {Grid} */
  #grid = { today: "", dates: [], rows: [] };
  /** @type {string[]} */
  #dateNames = [];
  /** @type {Place | null} */
  #opened = null;
  /** The cell that the Tab key leads to. Row 0 has the dates, and column 0 the names. */
  #cursor = { row: 1, column: 1 };
  /**
   * What each filled row was last drawn from.
   * @type {Map<Element, string>}
   */
  #filled = new Map();
  #watcher = new IntersectionObserver((entries) => this.#fillThoseInSight(entries), {
    root: this.element,
    rootMargin: "200px",
  });

  /** @param {{ onOpen: (place: Place) => void, onTick: () => void }} listeners */
  constructor({ onOpen, onTick }) {
    this.onOpen = onOpen;
    this.onTick = onTick;
    this.element.addEventListener("click", (event) => this.#press(event));
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** @param {Grid} grid @param {Place | null} opened */
  draw(grid, opened) {
    const isNewShape = shapeOf(grid) !== shapeOf(this.#grid);
    this.#grid = grid;
    this.#opened = opened;
    if (isNewShape) this.#layOut();
    render(this.element.children[0], this.#headCells());
    for (const row of this.#filled.keys()) this.#fill(row);
    if (isNewShape) this.#startAtCursor();
  }

  /** Ticks these dates, and no others. @param {string[]} dates */
  tick(dates) {
    this.ticked = new Set(dates);
    render(this.element.children[0], this.#headCells());
  }

  /** Puts the focus back on the cell that last had it. */
  focus() {
    this.#moveTo(this.#cursor);
  }

  #layOut() {
    const { dates, rows } = this.#grid;
    this.#dateNames = dates.map(dateName);
    this.ticked = new Set(dates.filter((date) => this.ticked.has(date)));
    const openedRow = rows.findIndex((row) => row.job === this.#opened?.job);
    const openedColumn = dates.indexOf(this.#opened?.date ?? "");
    this.#cursor = {
      row: Math.max(openedRow, 0) + 1,
      column: openedColumn < 0 ? dates.length : openedColumn + 1,
    };
    const elements = rows.map(emptyRow);
    this.element.style.setProperty("--dates", String(dates.length));
    this.element.replaceChildren(h("div.line.dates", { role: "row" }), ...elements);
    this.#watcher.disconnect();
    this.#filled = new Map(elements.slice(0, FIRST_ROWS).map((row) => [row, ""]));
    for (const row of elements.slice(FIRST_ROWS)) this.#watcher.observe(row);
  }

  #startAtCursor() {
    const { element } = this;
    const cell = this.#cellAt(this.#cursor);
    const row = /** @type {HTMLElement} */ (cell.parentElement);
    cell.tabIndex = 0;
    element.scrollLeft = cell.offsetLeft + 2 * cell.offsetWidth - element.clientWidth;
    element.scrollTop = row.offsetTop - element.clientHeight / 2;
  }

  #headCells() {
    const { dates, today } = this.#grid;
    const heads = dates.map((date, index) => {
      const day = new Date(date);
      const beginsMonth = index === 0 || day.getUTCDate() === 1;
      const isCursor = this.#cursor.row === 0 && this.#cursor.column === index + 1;
      const tick = h("input", {
        type: "checkbox",
        checked: this.ticked.has(date),
        tabindex: isCursor ? 0 : -1,
        "aria-label": this.#dateNames[index],
        onchange: () => this.#toggle(date),
      });
      const name = beginsMonth ? h("b", {}, month.format(day)) : weekday.format(day);
      const label = h("label", {}, h("small", {}, name), day.getUTCDate(), tick);
      const current = date === today && "date";
      return h("div.date", { key: date, role: "columnheader", "aria-current": current }, label);
    });
    return [h("div.name", { role: "columnheader" }, "Job"), heads];
  }

  /** @param {string} date */
  #toggle(date) {
    if (this.ticked.has(date)) this.ticked.delete(date);
    else this.ticked.add(date);
    this.onTick();
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #fillThoseInSight(entries) {
    for (const entry of entries) {
      if (entry.isIntersecting && entry.target.isConnected) this.#fill(entry.target);
    }
  }

  /** Brings a row's cells up to date, in place, so that the focus stays. @param {Element} line */
  #fill(line) {
    const { dates, rows } = this.#grid;
    const row = rows[Number(line.getAttribute("data-index"))];
    const openedDate = this.#opened?.job === row.job ? this.#opened.date : null;
    const content = JSON.stringify([row.cells, openedDate]);
    if (this.#filled.get(line) === content) return;
    this.#filled.set(line, content);
    row.cells.forEach((cell, index) => {
      const element = line.children[index + 1] ?? line.appendChild(emptyCell());
      element.className = `cell ${cell?.state ?? "none"}`;
      element.classList.toggle("several", Boolean(cell?.counts));
      element.textContent = cell ? SIGNS[cell.state] : "";
      element.ariaLabel = `${jobOf(row)} on ${this.#dateNames[index]}: ${cellText(cell)}`;
      element.ariaSelected = String(dates[index] === openedDate);
    });
  }

  /** The element that takes the focus in a cell. @param {{ row: number, column: number }} at */
  #cellAt({ row, column }) {
    const line = this.element.children[row];
    if (row > 0) this.#fill(line);
    const cell = line.children[column];
    return /** @type {HTMLElement} */ (cell.querySelector("a, input") ?? cell);
  }

  /** @param {{ row: number, column: number }} to */
  #moveTo(to) {
    this.#cellAt(this.#cursor).tabIndex = -1;
    this.#cursor = to;
    const cell = this.#cellAt(to);
    cell.tabIndex = 0;
    cell.focus({ preventScroll: true });
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** The row and the column in which something happened. @param {Event} event */
  #positionOf({ target }) {
    const cell = /** @type {Element} */ (target).closest(".line > *");
    const line = cell?.parentElement;
    if (!cell || !line) return null;
    return {
      row: [...this.element.children].indexOf(line),
      column: [...line.children].indexOf(cell),
    };
  }

  /** @param {Event} event */
  #press(event) {
    const at = this.#positionOf(event);
    if (!at || at.row === 0 || at.column === 0) return;
    event.preventDefault();
    this.#moveTo(at);
    this.onOpen({ job: this.#grid.rows[at.row - 1].job, date: this.#grid.dates[at.column - 1] });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key === "Enter" || event.key === " ") return this.#press(event);
    const at = this.#positionOf(event);
    const move = MOVES[event.key];
    if (!at || !move || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [down, across] = move;
    const row = within(at.row + down, 0, this.#grid.rows.length);
    const firstColumn = row === 0 ? 1 : 0; // The corner has nothing to press.
    const column = within(at.column + across, firstColumn, this.#grid.dates.length);
    this.#moveTo({ row, column });
  }
}

/** @param {Grid} grid */
function shapeOf({ dates, rows }) {
  return JSON.stringify([dates, rows.map(({ job, name, first }) => [job, name, first])]);
}

/** @param {GridRow} row @param {number} index */
function emptyRow(row, index) {
  const name = link(`jobs/${row.job}`, jobOf(row));
  name.tabIndex = -1;
  const kind = row.first === row.job ? "div.line.first" : "div.line";
  return h(kind, { role: "row", "data-index": index }, h("div.name", { role: "rowheader" }, name));
}

function emptyCell() {
  return h("div", { role: "gridcell", tabindex: -1 });
}

/** @param {number} value @param {number} least @param {number} most */
function within(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
