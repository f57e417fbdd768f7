// Places the boxes of a workflow in columns, from left to right. The layout knows their sizes, and
// nothing of the page.

/**
 * @typedef {{ x: number, y: number }} Point
 * @typedef {{ key: string, parents: string[], width: number, height: number }} Shape
 * @typedef {{ key?: string, column: number, width: number, height: number, before: Slot[] }} Room
 * @typedef {Point & Room} Slot A box, or a lane, which is the room that edges get in a column that
 *   they cross. `x` and `y` are the middle of its left side.
 * @typedef {{ parent: string, child: string, slots: Slot[], end: Point }} Edge
 */

const LANE_HEIGHT = 4;
const COLUMN_GAP = 84;
const ROW_GAP = 20;
const MARGIN = 32;
// A short column is centred beside a long one, but stays in sight of the top.
const MOST_INDENT = 200;

/** @param {Shape[]} shapes With no cycle, and no parent that is not among them. */
export function layOut(shapes) {
  const boxes = assignColumns(shapes);
  const { edges, lanes } = routeEdges(shapes, boxes);
  const byColumn = Map.groupBy([...boxes.values(), ...lanes], (slot) => slot.column);
  const columns = [...byColumn.keys()]
    .sort((a, b) => a - b)
    .map((column) => byColumn.get(column) ?? []);
  const size = placeColumns(columns);
  spreadEnds(edges);
  return { boxes, edges, ...size };
}

/**
 * Each box stands one column after its furthest parent.
 * @param {Shape[]} shapes
 */
function assignColumns(shapes) {
  /** @type {Map<string, Slot>} */
  const boxes = new Map();
  let left = shapes;
  for (let column = 0; left.length; column++) {
    const ready = left.filter((shape) => shape.parents.every((parent) => boxes.has(parent)));
    // Edits by two people can close a circle, which the daemon will refuse. Until then, the boxes
    // of the circle share a column.
    const placed = ready.length > 0 ? ready : left;
    for (const { key, width, height } of placed) {
      boxes.set(key, { key, column, width, height, before: [], x: 0, y: 0 });
    }
    left = left.filter((shape) => !boxes.has(shape.key));
  }
  return boxes;
}

/**
 * All the edges that leave one box share their lanes.
 * @param {Shape[]} shapes
 * @param {Map<string, Slot>} boxes
 */
function routeEdges(shapes, boxes) {
  const trails = new Map([...boxes].map(([key, box]) => [key, [box]]));
  /** @type {Edge[]} */
  const edges = [];
  for (const { key: child, parents } of shapes) {
    const box = /** @type {Slot} */ (boxes.get(child));
    for (const parent of parents) {
      const trail = /** @type {Slot[]} */ (trails.get(parent));
      const hops = Math.max(box.column - trail[0].column, 1);
      while (trail.length < hops) trail.push(laneAfter(trail[trail.length - 1]));
      box.before.push(trail[hops - 1]);
      edges.push({ parent, child, slots: [...trail.slice(0, hops), box], end: box });
    }
  }
  return { edges, lanes: [...trails.values()].flatMap((trail) => trail.slice(1)) };
}

/** @param {Slot} slot @returns {Slot} */
function laneAfter(slot) {
  return { column: slot.column + 1, width: 0, height: LANE_HEIGHT, before: [slot], x: 0, y: 0 };
}

/** Within a column, slots are ordered by where their edges come from, so that few edges cross. */
function placeColumns(/** @type {Slot[][]} */ columns) {
  const height = Math.max(0, ...columns.map(heightOf));
  let x = MARGIN;
  for (const column of columns) {
    const width = Math.max(...column.map((slot) => slot.width));
    let top = MARGIN + Math.min((height - heightOf(column)) / 2, MOST_INDENT);
    for (const slot of column.sort((a, b) => pullOn(a) - pullOn(b))) {
      Object.assign(slot, { x, y: top + slot.height / 2, width });
      top += slot.height + ROW_GAP;
    }
    x += width + COLUMN_GAP;
  }
  return { width: x - COLUMN_GAP + MARGIN, height: height + 2 * MARGIN };
}

/** @param {Slot[]} column */
function heightOf(column) {
  const gaps = (column.length - 1) * ROW_GAP;
  return sumOf(column.map((slot) => slot.height)) + gaps;
}

/** The mean height from which a slot's edges come. @param {Slot} slot */
function pullOn({ before }) {
  if (before.length === 0) return 0;
  return sumOf(before.map((slot) => slot.y)) / before.length;
}

/** @param {number[]} numbers */
function sumOf(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/**
 * Each edge into a box ends at a point of its own, so that it can be told from the others.
 * @param {Edge[]} edges
 */
function spreadEnds(edges) {
  /** @param {Edge} edge */
  const comesFrom = ({ slots }) => slots[slots.length - 2].y;
  for (const incoming of Map.groupBy(edges, (edge) => edge.child).values()) {
    incoming.sort((a, b) => comesFrom(a) - comesFrom(b));
    incoming.forEach((edge, index) => {
      const { x, y, height } = edge.slots[edge.slots.length - 1];
      const top = y - height / 2;
      const pitch = height / incoming.length;
      edge.end = { x, y: top + (index + 0.5) * pitch };
    });
  }
}
