// Dragging a line from one box to another, with a mouse or a finger.

import { svg } from "../dom.js";
import { curve } from "./graph.js";

/** @import { Graph } from "./graph.js" */

const LEAST_PIXELS = 8; // A shorter move is a press.

/**
 * @param {Graph} graph
 * @param {PointerEvent} start
 * @param {(key: string) => void} onDrop Gets the box that it ends on.
 */
export function dragLine(graph, start, onDrop) {
  if (start.button !== 0) return;
  const from = graph.pointOf(start);
  const line = svg("path", {});
  const layer = svg("svg", { class: "dragged" }, line);
  const dragging = new AbortController();

  /** @param {PointerEvent} event */
  function move(event) {
    const distance = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
    if (distance < LEAST_PIXELS) return;
    line.setAttribute("d", curve(from, graph.pointOf(event)));
    graph.canvas.append(layer);
  }

  /** @param {PointerEvent} event */
  function drop(event) {
    const below = document.elementFromPoint(event.clientX, event.clientY);
    const key = below?.closest(".node")?.getAttribute("data-key");
    if (layer.isConnected && key) onDrop(key);
    stop();
  }

  function stop() {
    dragging.abort();
    layer.remove();
  }

  addEventListener("pointermove", move, dragging);
  addEventListener("pointerup", drop, dragging);
  addEventListener("pointercancel", stop, dragging);
}
