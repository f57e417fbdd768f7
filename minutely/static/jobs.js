// The list of jobs, and one job.

import { call, get } from "./api.js";
import { trend } from "./charts.js";
import { h, modal, render, toast } from "./dom.js";
import { editJob } from "./editor.js";
import {
  action, badge, card, commandOf, empty, facts, go, heading, link, linkButton, moment, runsTable, scheduleOf, strip, table, titleOf,
} from "./parts.js";

const PAGE_SIZE = 50;
const nextOf = (job) => (job.paused ? badge("paused") : moment(job.next));
const addJob = (text) => action(text, () => editJob({}, (job) => call("POST", "jobs", job)), { kind: "primary" });

export async function editStoredJob(id) {
  if (await editJob(await get(`jobs/${id}`), (job) => call("PUT", `jobs/${id}`, job))) toast("Saved");
}

function jobActions(job, afterDelete) {
  const name = titleOf(job), path = `jobs/${job.id}`;
  const button = (text, work, key = text) => action(text, work, { label: `${text} ${name}`, key: `${key} ${job.id}` });
  async function remove() {
    const question = { title: `Delete ${name}?`, action: "Delete", kind: "danger", submit: () => call("DELETE", path) };
    if (await modal(question, h("p", {}, "It will not fire again. A command that is running finishes."))) afterDelete?.();
  }
  return [
    button("Run", async () => go(`runs/${(await call("POST", `${path}/run`)).id}`)),
    button(job.paused ? "Resume" : "Pause", () => call("PATCH", path, { paused: !job.paused }), "Pause"),
    button("Edit", () => editStoredJob(job.id)),
    button("Delete", remove),
  ];
}

function welcome() {
  const url = new URL("jobs", location.href);
  return h(
    "div.welcome",
    {},
    h("h2", {}, "No jobs yet"),
    h("p.hint", {}, "A job is a schedule and a command."),
    addJob("Add the first job"),
    h("p.hint", {}, "Or from a terminal:"),
    h("pre", {}, `curl -X POST -d '{"cron":"* * * * *","exec":"touch /tmp/hello.txt"}' ${url}`),
  );
}

export function jobsView(page) {
  let offset = 0;
  const list = card();
  const oninput = () => ((offset = 0), dispatchEvent(new Event("refresh")));
  const search = h("input", { type: "search", placeholder: "Search jobs", "aria-label": "Search jobs", oninput });
  render(page.root, heading("Jobs", null, search, addJob("New job")), list);
  const row = (job) => [
    [h("strong", {}, link(`jobs/${job.id}`, titleOf(job))), job.project && h("span.tag", {}, job.project), h("code.clip", {}, commandOf(job))],
    scheduleOf(job),
    nextOf(job),
    [job.last ? link(`runs/${job.last.id}`, badge(job.last.state)) : "–", strip(job.recent)],
    h("div.actions.quiet", {}, jobActions(job)),
  ];
  async function load() {
    return { offset, text: search.value, jobs: await get("jobs", { search: search.value, offset, limit: PAGE_SIZE + 1 }) };
  }
  page.follow(load, ({ jobs, text }) => {
    if (!jobs.length && !offset) return render(list, text ? empty("No job matches.") : welcome());
    const shown = jobs.slice(0, PAGE_SIZE), hasMore = jobs.length > PAGE_SIZE;
    const pager = [
      h("span.hint", {}, `${offset + 1} to ${offset + shown.length}`),
      offset > 0 && action("Previous", () => (offset = Math.max(offset - PAGE_SIZE, 0))),
      hasMore && action("Next", () => (offset += PAGE_SIZE)),
    ];
    render(list, table(["Job", "Schedule", "Next run", "Results", ""], shown.map(row)), (offset > 0 || hasMore) && h("div.actions.end", {}, pager));
  });
}

export function jobView(page) {
  page.follow(
    () => Promise.all([get(`jobs/${page.id}`), get("runs", { job: page.id, limit: 60 })]),
    ([job, runs]) => render(
      page.root,
      heading(titleOf(job), job.paused && badge("paused"), jobActions(job, () => go("jobs")), linkButton(`workflows/${job.id}`, "Workflow")),
      card(
        null,
        h("pre", {}, commandOf(job)),
        facts({
          Schedule: scheduleOf(job), "Time zone": job.timezone, "Next run": nextOf(job), Project: job.project,
          Group: job.group, Condition: job.when, Timeout: job.timeout && `${job.timeout} s`, "Defined by": job.source,
        }),
      ),
      card("Run time", trend(runs)),
      card("Runs", runsTable(runs.slice(0, 20)), runs.length > 20 && h("div.actions.end", {}, linkButton(`runs?job=${job.id}`, "All runs"))),
    ),
  );
}
