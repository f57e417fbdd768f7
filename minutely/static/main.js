// Picks the view that the URL's fragment names, and keeps it up to date.

import { isOutage } from "./api.js";
import { h, render } from "./dom.js";
import { jobsView, jobView } from "./jobs.js";
import { nodesView } from "./nodes.js";
import { card, empty, heading } from "./parts.js";
import { runsView, runView } from "./runs.js";
import { statsView } from "./stats.js";
import { flowView, workflowsView, workflowView } from "./workflows.js";

const VIEWS = {
  jobs: [jobsView, jobView],
  workflows: [workflowsView, workflowView],
  flows: [workflowsView, flowView],
  runs: [runsView, runView],
  stats: [statsView],
  nodes: [nodesView],
};

let isPointerDown = false; // Redrawing a button between press and release would swallow the click.
addEventListener("pointerdown", () => (isPointerDown = true));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(name, () => (isPointerDown = false));

class Page {
  root = h("div");
  closing = new AbortController();
  hasUnsavedWork = () => false;

  constructor(hash, id, query) {
    Object.assign(this, { hash, id, query });
  }

  // Calls `load` now and then, and `draw` whenever it brings something new.
  follow(load, draw, seconds = 2) {
    let timer, drawn, turn = 0;
    const update = async () => {
      const mine = ++turn, began = performance.now();
      clearTimeout(timer);
      try {
        const data = document.hidden && drawn ? undefined : await load();
        if (mine !== turn || this.closing.signal.aborted) return;
        if (data !== undefined && !isPointerDown && JSON.stringify(data) !== drawn) {
          drawn = JSON.stringify(data);
          draw(data);
        }
      } catch (error) {
        if (mine !== turn || this.closing.signal.aborted) return;
        if (!isOutage(error)) return render(this.root, heading("Not available"), card(null, empty(error.message)));
      }
      // A slow answer means a busy daemon, so the page asks less often.
      timer = setTimeout(update, Math.min(Math.max(seconds * 1000, 4 * (performance.now() - began)), 4000 * seconds));
    };
    this.closing.signal.addEventListener("abort", () => clearTimeout(timer));
    addEventListener("refresh", update, { signal: this.closing.signal });
    update();
  }
}

let page;
function show() {
  if (page?.hasUnsavedWork() && !confirm("Leave without saving the workflow?")) return history.pushState(null, "", page.hash);
  const [path, query] = location.hash.slice(2).split("?");
  const [name, id] = path.split("/");
  const section = Object.hasOwn(VIEWS, name) ? name : "jobs";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${section.replace(/^flows/, "workflows")}` ? "page" : null;
  }
  if (page) document.querySelector("main").focus({ preventScroll: true });
  page?.closing.abort();
  page = new Page(location.hash, /^(\d+|new)$/.test(id) ? id : null, new URLSearchParams(query));
  document.querySelector("main").replaceChildren(page.root);
  VIEWS[section].at(page.id ? -1 : 0)(page);
}

addEventListener("hashchange", show);
addEventListener("beforeunload", (event) => page.hasUnsavedWork() && event.preventDefault());
document.addEventListener("visibilitychange", () => dispatchEvent(new Event("refresh")));
show();
