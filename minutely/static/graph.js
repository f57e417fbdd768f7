// Lays out and draws a graph, left to right. Each node is { key, parents, content }.

import { h, svg } from "./dom.js";

const WIDTH = 184, HEIGHT = 62, LANE = 14, COLUMN_GAP = 72, ROW_GAP = 20, MARGIN = 24;

// Each node stands one column after its furthest parent. An edge gets a lane in each column that it crosses.
function arrange(nodes) {
  const boxes = new Map(nodes.map((node) => [node.key, { node, column: 0, height: HEIGHT, before: [], children: [], open: node.parents.length }]));
  for (const box of boxes.values()) box.node.parents.forEach((key) => boxes.get(key).children.push(box));
  const order = [...boxes.values()].filter((box) => !box.open);
  for (const box of order) {
    for (const child of box.children) {
      child.column = Math.max(child.column, box.column + 1);
      if (--child.open === 0) order.push(child);
    }
  }
  const columns = [], edges = [];
  for (const box of order) {
    (columns[box.column] ??= []).push(box);
    const lanes = [box]; // Shared by all the edges that leave this node.
    for (const child of box.children) {
      for (let column = box.column + lanes.length; column < child.column; column++) {
        lanes.push({ column, height: LANE, before: [lanes.at(-1)] });
        (columns[column] ??= []).push(lanes.at(-1));
      }
      const path = lanes.slice(0, child.column - box.column);
      child.before.push(path.at(-1));
      edges.push([...path, child]);
    }
  }
  const heightOf = (column) => column.reduce((sum, box) => sum + box.height + ROW_GAP, -ROW_GAP);
  const height = Math.max(HEIGHT, ...columns.map(heightOf));
  const pull = (box) => box.before.reduce((sum, parent) => sum + parent.y, 0) / (box.before.length || 1);
  for (const column of columns) {
    let top = MARGIN + Math.min((height - heightOf(column)) / 2, 200);
    for (const box of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(box, { x: MARGIN + box.column * (WIDTH + COLUMN_GAP), y: top + box.height / 2 });
      top += box.height + ROW_GAP;
    }
  }
  return { boxes: order, edges, width: columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP + 2 * MARGIN, height: height + 2 * MARGIN };
}

export const curve = (from, to) => `M${from.x},${from.y} C${(from.x + to.x) / 2},${from.y} ${(from.x + to.x) / 2},${to.y} ${to.x},${to.y}`;
const exitOf = (box) => ({ x: box.x + WIDTH, y: box.y });
const px = (left, top) => ({ left: `${left}px`, top: `${top}px` });

// `onEdge(parent, child)` may give an element to stand on each edge.
export function graph(nodes, onEdge) {
  const { boxes, edges, width, height } = arrange(nodes);
  const lines = edges.map((path) => {
    const end = path.at(-1);
    const hops = path.slice(1).map((box, index) => curve(exitOf(path[index]), box) + (box.node ? "" : ` h${WIDTH}`));
    return svg("path", { d: `${hops.join(" ")} m-7,-4 l7,4 l-7,4`, class: end.node.isGate ? "gate" : null });
  });
  const marks = onEdge && edges.map((path) => {
    const from = exitOf(path.at(-2)), to = path.at(-1);
    return h("div.on-edge", { style: px((from.x + to.x) / 2, (from.y + to.y) / 2) }, onEdge(path[0].node, to.node));
  });
  const size = { width: `${WIDTH}px`, height: `${HEIGHT}px` };
  const placed = boxes.map((box) => h("div.node", { "data-node": box.node.key, style: { ...size, ...px(box.x, box.y - HEIGHT / 2) } }, box.node.content));
  const canvas = h("div.canvas", { style: { width: `${width}px`, height: `${height}px` } }, svg("svg", { "aria-hidden": "true" }, lines), placed, marks);
  return h("div.graph.scroll", {}, canvas);
}
