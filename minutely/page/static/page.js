// One visit to one address: its filters, its scroll position, and the updates that keep it true.

import { queryOf } from "./api.js";
import { refresh } from "./controls.js";
import { h, render } from "./dom.js";
import { isRefusal } from "./errors.js";
import { card, empty, heading } from "./parts.js";
import { keepUpdating } from "./updates.js";

export class Page {
  root = h("div");
  hasUnsavedWork = () => false;
  #closing = new AbortController();

  /** @param {string} hash Such as "#/runs/7?attempt=2". */
  constructor(hash) {
    const [path, query] = hash.slice(2).split("?");
    const [section, id] = path.split("/");
    this.section = section || "jobs";
    this.id = /^(\d+|new)$/.test(id) ? id : null;
    this.query = Object.fromEntries(new URLSearchParams(query));
    // Each entry of the browser's history gets a name, under which its scroll position is kept.
    this.entry = history.state?.entry ?? `minutely-scroll-${Math.random()}`;
    history.replaceState({ entry: this.entry }, "");
  }

  /**
   * This page's path, with some filters changed.
   * @param {Query} [changes]
   */
  path(changes = {}) {
    const base = this.id ? `${this.section}/${this.id}` : this.section;
    return base + queryOf({ ...this.query, ...changes });
  }

  /**
   * Changes filters in place, and goes back to the first page of the list.
   * @param {Query} changes
   */
  filter(changes) {
    const path = this.path({ offset: null, before: null, ...changes });
    this.query = Object.fromEntries(new URLSearchParams(path.split("?")[1]));
    history.replaceState(history.state, "", `#/${path}`);
    refresh();
  }

  /**
   * Gives the page another id, as when what it shows has just been saved.
   * @param {number} id
   */
  moveTo(id) {
    this.id = String(id);
    this.filter({});
  }

  /**
   * Draws what `load` brings, and keeps doing so until the page is closed.
   * @template Data
   * @param {() => Promise<Data>} load
   * @param {(data: Data) => void} draw
   */
  follow(load, draw, seconds = 2) {
    let hasDrawn = false;
    const drawInPlace = (/** @type {Data} */ data) => {
      draw(data);
      if (!hasDrawn) scrollTo(0, Number(sessionStorage.getItem(this.entry)));
      hasDrawn = true;
    };
    const onError = (/** @type {unknown} */ error) => {
      if (hasDrawn || !isRefusal(error, "not_found")) return;
      this.close();
      render(this.root, heading("Not found"), card(null, empty(error.message)));
    };
    keepUpdating(load, drawInPlace, { seconds, signal: this.#closing.signal, onError });
  }

  rememberScroll() {
    sessionStorage.setItem(this.entry, String(scrollY));
  }

  close() {
    this.rememberScroll();
    this.#closing.abort();
  }
}
