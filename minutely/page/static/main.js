// Shows the view that the address names.

import { ignoreSecondClicks, refresh } from "./controls.js";
import { closeDialogs, hasEditedDialog, mayDiscard } from "./dialog.js";
import { find } from "./dom.js";
import { Page } from "./page.js";

/**
 * By section, the view of its list and that of one item. Only the view that is needed delays the
 * first screen.
 * @typedef {() => Promise<{ show: (page: Page) => void }>} View
 * @type {Record<string, { all: View, one?: View }>}
 */
const SECTIONS = {
  jobs: { all: () => import("./views/jobs.js"), one: () => import("./views/job.js") },
  workflows: {
    all: () => import("./views/workflows.js"),
    one: () => import("./views/workflow.js"),
  },
  flows: { all: () => import("./views/flows.js"), one: () => import("./views/flow.js") },
  runs: { all: () => import("./views/runs.js"), one: () => import("./views/run.js") },
  timeline: { all: () => import("./views/timeline.js") },
  stats: { all: () => import("./views/stats.js") },
  nodes: { all: () => import("./views/nodes.js") },
};
const UNLOADED = {
  show: () => page.root.append("This part of the page could not be fetched. Reload to try again."),
};
const LOAD_THE_REST_MILLISECONDS = 1000;

/** @type {Page} */
let page;
let isAskingToDiscard = false;

async function open() {
  const opened = new Page(location.hash);
  page = opened;
  for (const tab of find("nav").querySelectorAll("a")) {
    tab.ariaCurrent = tab.dataset.section === tabOf(page.section) ? "page" : null;
    if (tab.dataset.section === page.section && !page.id) tab.href = `#/${page.section}`;
  }
  find("main").replaceChildren(page.root);
  const { all = SECTIONS.jobs.all, one = all } = SECTIONS[page.section] ?? {};
  const view = await (page.id ? one() : all()).catch(() => UNLOADED);
  if (page === opened) view.show(page);
}

/**
 * A flow is one firing of a workflow, so both have one tab.
 * @param {string} section
 */
function tabOf(section) {
  return section === "flows" ? "workflows" : section;
}

/**
 * Loads the other scripts while the daemon is there, since a browser does not try again for a
 * script that it could not get.
 */
function loadTheRest() {
  const views = Object.values(SECTIONS).flatMap(Object.values);
  Promise.allSettled([...views.map((view) => view()), import("./editor/form.js")]);
}

function hasUnsavedWork() {
  return page.hasUnsavedWork() || hasEditedDialog();
}

async function mayLeave() {
  if (!hasUnsavedWork()) return true;
  isAskingToDiscard = true;
  const answer = await mayDiscard();
  isAskingToDiscard = false;
  return answer;
}

async function navigate() {
  // The answer to the open question will apply to the newest address.
  if (isAskingToDiscard) return;
  if (!(await mayLeave())) {
    history.pushState({ entry: page.entry }, "", `#/${page.path()}`);
    return;
  }
  closeDialogs();
  keepFiltersInTab();
  page.close();
  open();
  find("main").focus({ preventScroll: true });
}

/** A section's tab leads back to its list as it was left. */
function keepFiltersInTab() {
  const tab = document.querySelector(`nav [data-section="${CSS.escape(page.section)}"]`);
  if (!page.id) tab?.setAttribute("href", `#/${page.path()}`);
}

/** @param {Event} event */
function beforeLeaving(event) {
  page.rememberScroll();
  if (hasUnsavedWork()) event.preventDefault();
}

history.scrollRestoration = "manual"; // The browser would restore it before the view is drawn.
ignoreSecondClicks();
addEventListener("hashchange", navigate);
addEventListener("beforeunload", beforeLeaving);
document.addEventListener("visibilitychange", refresh);
open();
setTimeout(loadTheRest, LOAD_THE_REST_MILLISECONDS);
