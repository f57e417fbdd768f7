// Draws a workflow as boxes and arrows, with zoom and a way to find a job.

import { button, select } from "../controls.js";
import { h, render, svg } from "../dom.js";
import { layOut } from "./layout.js";

/**
 * @import { Edge, Point } from "./layout.js"
 *
 * @typedef {object} Box
 * @property {string} key
 * @property {string} name
 * @property {string[]} parents
 * @property {Content} content
 * @property {boolean} [hasOwnFlow] The edges that lead to such a box are dashed.
 *
 * @typedef {object} Extras
 * @property {string} [start] The key of the box that is in sight at first.
 * @property {Content} [tools]
 * @property {(parent: string, child: string) => Content} [handleOf] What sits on each edge.
 */

const ZOOM_FACTOR = 1.4;
const MOST_ZOOM = 2;
const READABLE_ZOOM = 0.92; // Captions are then still 12 pixels high.
const HANDLE_PITCH = 34; // A box is this much higher for each edge that ends at it with a handle.
const ARROW_LENGTH = 36; // This is the straight end of an edge, on which its handle sits.
const ARROW_HEAD = "m-7,-4 l7,4 l-7,4";

export class Graph {
  #lines = svg("svg", { "aria-hidden": "true" });
  #boxes = h("div");
  #handles = h("div");
  canvas = h("div.canvas", {}, this.#lines, this.#boxes, this.#handles);
  // The extent is as large as the zoomed canvas, so that the scroll bars fit the canvas.
  #extent = h("div.extent", {}, this.canvas);
  #window = h(
    "div.graph",
    { tabindex: 0, role: "group", "aria-label": "The drawing" },
    this.#extent,
  );
  #tools = h("div.actions");
  element = h("div.stack", { hidden: true }, this.#tools, this.#window);
  #size = { width: 0, height: 0 };
  #zoom = 1;
  #memory;

  /**
   * Coming back to the page finds the zoom and the position as they were left.
   * @param {import("../page.js").Page} page
   */
  constructor(page) {
    this.#memory = `${page.entry}-graph`;
    this.#window.addEventListener("scroll", () => this.#remember());
    this.#window.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return; // A pinch on a touchpad comes as this, too.
      event.preventDefault();
      this.#zoomTo(this.#zoom * Math.exp(-event.deltaY / 300));
    });
  }

  /**
   * @param {Box[]} boxes
   * @param {Extras} extras
   */
  draw(boxes, { start, tools, handleOf }) {
    const isFirst = this.element.hidden;
    this.element.hidden = !boxes.length;
    const { edges, width, height } = this.#drawBoxes(boxes, handleOf ? HANDLE_PITCH : 0);
    const dashed = new Set(boxes.filter((box) => box.hasOwnFlow).map((box) => box.key));
    const lines = edges.map((edge) => lineOf(edge, dashed.has(edge.child)));
    const handles = handleOf ? edges.map((edge) => onEdge(edge, handleOf)) : [];
    render(this.#lines, lines);
    render(this.#handles, handles);
    render(this.#tools, this.#zoomButtons(), this.#finder(boxes), tools);
    this.#size = { width, height };
    this.#applyZoom();
    if (isFirst && boxes.length) this.#open(start ?? boxes[0].key);
  }

  /**
   * Brings a box into the middle, at a size that can be read.
   * @param {string} key
   */
  reveal(key, { focus = true } = {}) {
    const node = /** @type {HTMLElement} */ (this.#boxes.querySelector(`[data-key="${key}"]`));
    if (this.#zoom < READABLE_ZOOM) this.#zoomTo(1);
    this.#centreOn({
      x: node.offsetLeft + node.offsetWidth / 2,
      y: node.offsetTop + node.offsetHeight / 2,
    });
    if (focus) /** @type {HTMLElement} */ (node.firstChild).focus();
  }

  focus() {
    this.#window.focus({ preventScroll: true });
  }

  /**
   * Where on the canvas the pointer is.
   * @param {PointerEvent} event
   */
  pointOf({ clientX, clientY }) {
    const { x, y } = this.canvas.getBoundingClientRect();
    return { x: (clientX - x) / this.#zoom, y: (clientY - y) / this.#zoom };
  }

  /**
   * The browser sizes each box to its whole name; the layout then places it.
   * @param {Box[]} boxes
   * @param {number} pitch
   */
  #drawBoxes(boxes, pitch) {
    const keys = new Set(boxes.map((box) => box.key));
    const models = boxes.map(({ key, content }) => h("div.node", { key }, content));
    render(this.#boxes, models);
    const nodes = /** @type {HTMLElement[]} */ ([...this.#boxes.children]);
    const shapes = boxes.map((box, index) => {
      const parents = box.parents.filter((key) => keys.has(key));
      const { offsetWidth, offsetHeight } = nodes[index];
      return {
        key: box.key,
        parents,
        width: offsetWidth + 1,
        height: Math.max(offsetHeight, pitch * parents.length),
      };
    });
    const layout = layOut(shapes);
    boxes.forEach(({ key }, index) => {
      const { x = 0, y = 0, width = 0, height = 0 } = layout.boxes.get(key) ?? {};
      Object.assign(nodes[index].style, pixels({ left: x, top: y - height / 2, width, height }));
    });
    return layout;
  }

  /** @param {string} start */
  #open(start) {
    const place = JSON.parse(sessionStorage.getItem(this.#memory) ?? "null");
    this.#zoom = place?.zoom ?? this.#fittingZoom();
    this.#applyZoom();
    if (place) this.#window.scrollTo(place);
    else this.reveal(start, { focus: false });
  }

  #remember() {
    const place = { zoom: this.#zoom, left: this.#window.scrollLeft, top: this.#window.scrollTop };
    if (this.element.isConnected) sessionStorage.setItem(this.#memory, JSON.stringify(place));
  }

  #zoomButtons() {
    return [
      button("−", () => this.#zoomTo(this.#zoom / ZOOM_FACTOR), {
        label: "Zoom out",
        repeats: true,
      }),
      button("+", () => this.#zoomTo(this.#zoom * ZOOM_FACTOR), {
        label: "Zoom in",
        repeats: true,
      }),
      button("Fit", () => this.#fit()),
    ];
  }

  /** @param {Box[]} boxes */
  #finder(boxes) {
    const sorted = boxes.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    const names = Object.fromEntries(sorted.map((box) => [box.key, box.name]));
    /** @param {Fields} event */
    const onchange = ({ target }) => {
      if (target.value) this.reveal(target.value, { focus: false });
    };
    return select({ "": "Go to a job", ...names }, "", { "aria-label": "Go to a job", onchange });
  }

  /** Shows the whole drawing, also where part of its window lies below the screen. */
  #fit() {
    this.#zoomTo(this.#fittingZoom());
    this.#window.scrollIntoView({ block: "nearest" });
  }

  #fittingZoom() {
    const mostHeight = Number.parseFloat(getComputedStyle(this.#window).maxHeight);
    const fittingWidth = (this.#window.offsetWidth - 1) / this.#size.width;
    const fittingHeight = (mostHeight - 1) / this.#size.height;
    return Math.min(1, fittingWidth, fittingHeight);
  }

  /**
   * Keeps the middle of the view where it is.
   * @param {number} zoom
   */
  #zoomTo(zoom) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#window;
    const middle = {
      x: (scrollLeft + clientWidth / 2) / this.#zoom,
      y: (scrollTop + clientHeight / 2) / this.#zoom,
    };
    this.#zoom = Math.min(Math.max(zoom, this.#fittingZoom()), MOST_ZOOM);
    this.#applyZoom();
    this.#centreOn(middle);
    this.#remember();
  }

  #applyZoom() {
    const { width, height } = this.#size;
    Object.assign(this.canvas.style, pixels({ width, height }), { scale: this.#zoom });
    Object.assign(
      this.#extent.style,
      pixels({ width: width * this.#zoom, height: height * this.#zoom }),
    );
  }

  /** @param {Point} point */
  #centreOn({ x, y }) {
    const { clientWidth, clientHeight } = this.#window;
    this.#window.scrollTo(x * this.#zoom - clientWidth / 2, y * this.#zoom - clientHeight / 2);
  }
}

/**
 * An SVG path that leaves and arrives level.
 * @param {Point} from
 * @param {Point} to
 */
export function curve(from, to) {
  const middle = (from.x + to.x) / 2;
  return `M${from.x},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`;
}

/** @param {Edge} edge */
function pathOf({ slots, end }) {
  const exits = slots.slice(0, -1).map(({ x, y, width }) => ({ x: x + width, y }));
  const throughLanes = slots
    .slice(1, -1)
    .map((lane, index) => `${curve(exits[index], lane)} h${lane.width}`);
  const arrival = curve(exits[exits.length - 1], { x: end.x - ARROW_LENGTH, y: end.y });
  return `${throughLanes.join(" ")} ${arrival} h${ARROW_LENGTH} ${ARROW_HEAD}`;
}

/** @param {Edge} edge @param {boolean} isDashed */
function lineOf(edge, isDashed) {
  return svg("path", { d: pathOf(edge), class: isDashed ? "across-flows" : null });
}

/** @param {Edge} edge @param {(parent: string, child: string) => Content} handleOf */
function onEdge({ parent, child, end }, handleOf) {
  const content = handleOf(parent, child);
  const style = pixels({ left: end.x - ARROW_LENGTH, top: end.y });
  return h("div.on-edge", { key: `${parent} ${child}`, style }, content);
}

/** @param {Record<string, number>} lengths */
function pixels(lengths) {
  return Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));
}
