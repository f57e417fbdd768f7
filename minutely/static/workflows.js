// The list of workflows, one workflow, and one flow as it runs.

import { call, get } from "./api.js";
import { gantt } from "./charts.js";
import { h, render } from "./dom.js";
import { Drawing } from "./drawing.js";
import { graph } from "./graph.js";
import {
  action, badge, card, empty, heading, jobOf, link, linkButton, moment, runsTable, scheduleOf, table, timeOf, titleOf, tookOf,
} from "./parts.js";

const PAGE_SIZE = 50;
const FAILURES = ["failed", "timed_out", "lost", "cancelled"];
const MOST_TELLING_FIRST = ["running", ...FAILURES, "queued", "waiting", "succeeded", "skipped"];

export function workflowsView(page) {
  const offset = Number(page.query.get("offset")) || 0;
  page.follow(() => get("jobs", { starts_workflow: true, offset, limit: PAGE_SIZE }), (jobs) => {
    const row = (job) => [
      h("strong", {}, link(`workflows/${job.id}`, titleOf(job))),
      scheduleOf(job),
      job.paused ? badge("paused") : moment(job.next),
      job.last ? link(`flows/${job.last.flow}`, moment(job.last.due)) : "–",
    ];
    render(
      page.root,
      heading("Workflows", null, h("a.button.primary", { href: "#/workflows/new" }, "New workflow")),
      card(
        null,
        jobs.length ? table(["First job", "Schedule", "Next run", "Latest flow"], jobs.map(row)) : empty("A workflow is jobs that follow one another. There is none here."),
        jobs.length === PAGE_SIZE && h("div.actions.end", {}, linkButton(`workflows?offset=${offset + PAGE_SIZE}`, "Next")),
      ),
    );
  });
}

export function workflowView(page) {
  const drawing = new Drawing(), flows = h("div");
  let isLoaded = false;
  page.hasUnsavedWork = drawing.isChanged;
  render(page.root, drawing.element, flows);
  if (page.id === "new") return drawing.draw();
  async function load() {
    if (!isLoaded) drawing.include(await get("jobs", { workflow: page.id }));
    isLoaded = true;
    const firsts = await get("runs", { job: drawing.first().job.id ?? page.id, limit: drawing.drafts.length > 100 ? 1 : 8 });
    const found = await Promise.all([...new Set(firsts.map((run) => run.flow))].map((id) => get(`flows/${id}`)));
    return found.map(({ id, state, due }) => ({ id, state, due }));
  }
  const row = (flow) => [link(`flows/${flow.id}`, `Flow ${flow.id}`), badge(flow.state), timeOf(flow.due)];
  page.follow(load, (found) => render(flows, found.length > 0 && card("Latest flows", table(["Flow", "State", "Due"], found.map(row)))), 4);
}

function stepNode(shards) {
  const run = MOST_TELLING_FIRST.map((state) => shards.find((each) => each.state === state)).find(Boolean);
  const detail = shards.length > 1 ? `${shards.filter((each) => each.ended).length} of ${shards.length}` : run.started && run.ended && tookOf(run);
  const content = h(
    `a.box.${run.state}`,
    { href: `#/runs/${run.id}`, title: run.reason },
    h("strong.clip", {}, jobOf(run)),
    h("span", {}, badge(run.state), " ", h("span.hint", {}, detail)),
  );
  return { key: run.job, parents: run.after, content };
}

export function flowView(page) {
  async function load() {
    const flow = await get(`flows/${page.id}`);
    return { flow, now: flow.state === "running" && Date.now() }; // The bars grow while it runs.
  }
  page.follow(load, ({ flow }) => {
    const steer = (text, verb, kind, key = verb) => action(text, () => call("POST", `flows/${flow.id}/${verb}`), { kind, key });
    const isActive = flow.runs.some((run) => !run.ended), failed = flow.runs.filter((run) => FAILURES.includes(run.state));
    render(
      page.root,
      heading(
        `Flow ${flow.id} of ${jobOf(flow.runs[0])}`,
        [badge(flow.state), h("span.hint", {}, `due ${timeOf(flow.due)}`)],
        linkButton(`workflows/${flow.job}`, "Edit workflow"),
        isActive && (flow.state === "paused" ? steer("Resume", "resume", "plain", "pause") : steer("Pause", "pause")),
        isActive && steer("Cancel flow", "cancel", "danger"),
        failed.length > 0 && steer("Retry failed", "retry", "primary"),
      ),
      card(null, graph([...Map.groupBy(flow.runs, (run) => run.job).values()].map(stepNode))),
      failed.length > 0 && card("What went wrong", runsTable(failed.slice(0, 20))),
      card("Timeline", gantt(flow.runs)),
    );
  }, 1);
}
