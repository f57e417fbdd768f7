// The workflow editor. It changes drafts only; Save sends them in one call, all or nothing.

import { call, get, Refusal } from "./api.js";
import { h, modal, render, svg, toast } from "./dom.js";
import { editJob } from "./editor.js";
import { curve, graph } from "./graph.js";
import { action, card, empty, go, heading, titleOf } from "./parts.js";

const HELP = "Drag from a job to the one that should follow it, or press its dot and then the other job. Press a job to edit it or to set its condition.";
const DRAG_PIXELS = 6;

export class Drawing {
  element = h("div");
  drafts = []; // { key, job, parents, saved }
  joining = null;
  problem = "";

  isChanged = () => this.drafts.some((draft) => this.isDraftChanged(draft));
  isDraftChanged = (draft) => JSON.stringify(this.bodyOf(draft)) !== draft.saved;
  bodyOf = ({ job, parents }) => ({ ...job, after: parents.map((parent) => parent.job.name ?? parent.job.id) });

  include(jobs) {
    const added = jobs.filter((job) => !this.drafts.some((draft) => draft.job.id === job.id)).map((job) => ({ key: `job-${job.id}`, job }));
    this.drafts.push(...added);
    const byReference = new Map(this.drafts.flatMap((draft) => [[`${draft.job.id}`, draft], [draft.job.name, draft]]));
    for (const draft of added) {
      draft.parents = [...new Set(draft.job.after.map((reference) => byReference.get(`${reference}`)))].filter(Boolean);
      draft.saved = JSON.stringify(this.bodyOf(draft));
    }
    this.draw();
  }

  async edit(draft = { key: `new-${performance.now()}`, job: { id: null, cron: "@manual" }, parents: [] }) {
    const check = (job) => {
      const isTaken = job.name && this.drafts.some((other) => other !== draft && other.job.name === job.name);
      if (isTaken || !(job.name || job.id)) throw new Refusal({ error: "Give it a name of its own.", field: "name" });
      return job;
    };
    const job = await editJob(draft.job, check, { isInWorkflow: true });
    if (!job) return;
    draft.job = job;
    if (!this.drafts.includes(draft)) this.drafts.push(draft);
    this.draw();
  }

  async addExisting() {
    const input = h("input", { required: true });
    const submit = () => get("jobs", { workflow: input.value.trim() });
    const jobs = await modal({ title: "Add an existing job", action: "Add", submit }, h("label", {}, "Its name or id", input));
    if (jobs) this.include(jobs);
  }

  join(parent, child) {
    this.joining = null;
    const above = new Set([parent]);
    for (const draft of above) draft.parents.forEach((each) => above.add(each));
    if (child && child !== parent && above.has(child)) toast("That would make a cycle.", true);
    else if (child && child !== parent && !child.parents.includes(parent)) {
      child.parents.push(parent);
      if (child.job.cron === "@manual") child.job = { ...child.job, cron: null };
    }
    this.draw();
  }

  separate(parent, child) {
    child.parents = child.parents.filter((each) => each !== parent);
    if (!child.parents.length && !child.job.cron) child.job = { ...child.job, cron: "@manual", on: "success" };
    this.draw();
  }

  discard(draft) {
    this.drafts = this.drafts.filter((each) => each !== draft);
    this.drafts.filter((child) => child.parents.includes(draft)).forEach((child) => this.separate(draft, child));
    this.draw();
  }

  async save() {
    const changed = this.drafts.filter((draft) => this.isDraftChanged(draft));
    try {
      const saved = await call("PUT", "jobs", changed.map(this.bodyOf));
      changed.forEach((draft, index) => (draft.job = saved[index]));
      changed.forEach((draft) => (draft.saved = JSON.stringify(this.bodyOf(draft))));
      this.problem = "";
      toast("Saved");
      go(`workflows/${this.first().job.id}`);
    } catch (error) {
      this.problem = `Nothing was saved. ${error.message.replace(/^item (\d+)/, (_, number) => titleOf(changed[number - 1].job))}`;
    }
    this.draw();
  }

  first() {
    let draft = this.drafts.find((each) => location.hash === `#/workflows/${each.job.id}`) ?? this.drafts[0];
    while (draft && !draft.job.cron && draft.parents.length) draft = draft.parents[0];
    return draft;
  }

  startDrag(draft, start) {
    const canvas = start.currentTarget.closest(".canvas"), line = svg("path", { class: "dragged" }), drag = new AbortController();
    const inCanvas = (event) => {
      const { x, y, width } = canvas.getBoundingClientRect(), zoom = width / canvas.offsetWidth;
      return { x: (event.clientX - x) / zoom, y: (event.clientY - y) / zoom };
    };
    const from = inCanvas(start), listen = (name, handler) => addEventListener(name, handler, { signal: drag.signal });
    listen("pointermove", (event) => {
      if (Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < DRAG_PIXELS) return;
      line.setAttribute("d", curve(from, inCanvas(event)));
      canvas.querySelector("svg").append(line);
    });
    listen("pointercancel", () => (drag.abort(), line.remove()));
    listen("pointerup", (event) => {
      drag.abort();
      const key = document.elementFromPoint(event.clientX, event.clientY)?.closest(".node")?.dataset.node;
      if (line.isConnected) this.join(draft, this.drafts.find((each) => each.key === key));
    });
  }

  nodeOf(draft) {
    const { job, key } = draft, name = titleOf(job), onpointerdown = (event) => this.startDrag(draft, event);
    const rule = [job.on && job.on !== "success" && `on ${job.on}`, job.when && (job.when === "else" ? "else" : `when ${job.when}`)];
    const detail = [job.paused && "paused", job.cron === "@manual" ? "when asked" : job.cron, ...rule].filter(Boolean).join(", ") || "on success";
    const press = () => (this.joining ? this.join(this.joining, draft) : this.edit(draft));
    const pressPort = () => ((this.joining = this.joining === draft ? null : draft), this.draw());
    const content = [
      h("button.box", { onclick: press, onpointerdown, "data-key": key, title: `${name}: ${detail}` }, h("strong.clip", {}, name), h("span.hint.clip", {}, detail)),
      h("button.port", { onclick: pressPort, onpointerdown, "data-key": `port ${key}`, "aria-label": `Join ${name} to`, "aria-pressed": `${this.joining === draft}` }),
      !job.id && h("button.cross.corner", { onclick: () => this.discard(draft), "aria-label": `Discard ${name}` }, "×"),
    ];
    return { key, draft, content, parents: draft.parents.map((parent) => parent.key), isGate: Boolean(job.cron) };
  }

  draw() {
    const first = this.first(), isChanged = this.isChanged();
    const remover = (parent, child) => h("button.cross", {
      onclick: () => this.separate(parent.draft, child.draft),
      "aria-label": `Remove the edge from ${titleOf(parent.draft.job)} to ${titleOf(child.draft.job)}`,
    }, "×");
    const run = async () => go(`flows/${(await call("POST", `jobs/${first.job.id}/run`)).flow}`);
    const hasGate = this.drafts.some((draft) => draft.job.cron && draft.parents.length);
    const help = HELP + (hasGate ? " A dashed edge leads to a job that waits at its own time." : "");
    render(
      this.element,
      heading(
        first?.job.id ? `Workflow of ${titleOf(first.job)}` : "New workflow",
        isChanged && h("span.tag", {}, "not saved"),
        action("Add job", () => this.edit()),
        action("Add existing", () => this.addExisting()),
        isChanged ? action("Save", () => this.save(), { kind: "primary", key: "go" }) : first && action("Run", run, { kind: "primary", key: "go" }),
      ),
      card(
        null,
        h("p.problem", { role: "alert" }, this.problem),
        first ? graph(this.drafts.map((draft) => this.nodeOf(draft)), remover) : empty("Add a few jobs, then drag from one to another to join them."),
        first && h("p.hint", { role: "status" }, this.joining ? `Now press the job that should follow ${titleOf(this.joining.job)}.` : help),
      ),
    );
  }
}
