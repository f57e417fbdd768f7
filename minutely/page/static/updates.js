// Keeps a view true: loads and draws it now, every so often, and on each `refresh`. An error does
// not end the updates.

import { get } from "./api.js";
import { find, render } from "./dom.js";
import { messageOf } from "./errors.js";
import { session, setRole } from "./session.js";

/**
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => void} draw
 * @param {{ seconds: number, signal: AbortSignal, onError: (error: unknown) => void }} options
 */
export function keepUpdating(load, draw, { seconds, signal, onError }) {
  let timer = 0;
  let latestTurn = 0;

  async function update() {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && latestTurn > 0)) return;
    latestTurn += 1;
    const turn = latestTurn;
    const isCurrent = () => !signal.aborted && turn === latestTurn;
    const began = performance.now();
    try {
      const [data] = await Promise.all([load(), learnRole()]);
      if (!isCurrent()) return;
      draw(data);
      showProblem(null);
    } catch (error) {
      if (!isCurrent()) return;
      showProblem(error);
      onError(error);
    }
    // A slow answer means a busy daemon, so the page asks less often.
    const patience = Math.min(4 * (performance.now() - began), 4000 * seconds);
    timer = setTimeout(update, Math.max(1000 * seconds, patience));
  }

  addEventListener("refresh", update, { signal });
  signal.addEventListener("abort", () => showProblem(null));
  update();
}

async function learnRole() {
  if (!session.role) setRole((await get("overview")).role);
}

/** @param {unknown} error */
function showProblem(error) {
  const text = error ? `${messageOf(error)} The page is out of date, and keeps trying.` : null;
  render(find("#offline"), text);
}
