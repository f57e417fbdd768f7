// Shows the view that the address names.

import { ignoreSecondClicks, refresh } from "./controls.js";
import { mayDiscard } from "./dialog.js";
import { find } from "./dom.js";
import { Page } from "./page.js";
import { flowView } from "./views/flow.js";
import { flowsView } from "./views/flows.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { nodesView } from "./views/nodes.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { statsView } from "./views/stats.js";
import { timelineView } from "./views/timeline.js";
import { workflowView } from "./views/workflow.js";
import { workflowsView } from "./views/workflows.js";

/** @typedef {(page: Page) => void} View */

/** @type {Record<string, { all: View, one?: View } | undefined>} */
const SECTIONS = {
  jobs: { all: jobsView, one: jobView },
  workflows: { all: workflowsView, one: workflowView },
  flows: { all: flowsView, one: flowView },
  runs: { all: runsView, one: runView },
  timeline: { all: timelineView },
  stats: { all: statsView },
  nodes: { all: nodesView },
};

let page = open();

function open() {
  const opened = new Page(location.hash);
  const section = SECTIONS[opened.section];
  const view = (opened.id && section?.one) || section?.all || jobsView;
  for (const tab of find("nav").querySelectorAll("a")) {
    tab.ariaCurrent = tab.dataset.section === opened.section ? "page" : null;
    if (tab.ariaCurrent && !opened.id) tab.href = `#/${opened.section}`;
  }
  find("main").replaceChildren(opened.root);
  view(opened);
  return opened;
}

async function navigate() {
  if (page.hasUnsavedWork() && !(await mayDiscard())) {
    history.pushState({ entry: page.entry }, "", `#/${page.path()}`);
    return;
  }
  keepFiltersInTab();
  page.close();
  page = open();
  find("main").focus({ preventScroll: true });
}

/** A section's tab leads back to its list as it was left. */
function keepFiltersInTab() {
  if (!page.id) document.querySelector("nav [aria-current]")?.setAttribute("href", `#/${page.path()}`);
}

/** @param {Event} event */
function beforeLeaving(event) {
  page.rememberScroll();
  if (page.hasUnsavedWork() || document.querySelector("dialog[data-edited]")) event.preventDefault();
}

history.scrollRestoration = "manual"; // The browser would restore it before the view is drawn.
ignoreSecondClicks();
addEventListener("hashchange", navigate);
addEventListener("beforeunload", beforeLeaving);
document.addEventListener("visibilitychange", refresh);
