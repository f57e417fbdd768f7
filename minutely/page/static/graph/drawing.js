// The gestures of the workflow editor. They change only the draft.

import { editJob } from "../actions.js";
import { get } from "../api.js";
import { button, labelled, toast } from "../controls.js";
import { dialog } from "../dialog.js";
import { h } from "../dom.js";
import { messageOf, Refusal } from "../errors.js";
import { link } from "../parts.js";
import { may } from "../session.js";
import { Draft } from "./draft.js";
import { dragLine } from "./drag.js";
import { Graph } from "./graph.js";

/** @import { Step } from "./draft.js" */

const HELP = `Drag from a step to the one that should follow it, or press its dot and then the other step.
  Press a step to edit or delete it, and the ⋯ on an edge to insert a step there or to remove the edge.
  A dashed edge leads to a job that waits at its own time.`;

export class Drawing {
  draft = new Draft();
  /**
   * The step whose dot was pressed.
   * @type {Step | null}
   */
  #joining = null;

  /** @param {import("../page.js").Page} page @param {() => void} onChange */
  constructor(page, onChange) {
    this.graph = new Graph(page);
    this.onChange = onChange;
  }

  get help() {
    return this.#joining ? `Now press the step that should follow ${this.#joining.name}.` : HELP;
  }

  draw() {
    const boxes = this.draft.steps.map((step) => ({
      key: step.key,
      name: step.name,
      parents: step.parents.map((parent) => parent.key),
      isGate: Boolean(step.job.cron),
      content: may("admin") ? this.#editableBox(step) : link(`jobs/${step.job.id}`, h("span.box", {}, labelOf(step))),
    }));
    const handleOf = may("admin") ? this.#edgeHandle.bind(this) : undefined;
    this.graph.draw(boxes, { handleOf });
  }

  /** @param {(step: Step) => void} [place] */
  async addStep(place) {
    const isSaved = await editJob({}, (job) => this.#add(job, place), { isStep: true });
    if (isSaved) this.graph.reveal(this.draft.steps[this.draft.steps.length - 1].key);
  }

  async addExisting() {
    const input = h("input", { required: true });
    const submit = async () => {
      const known = new Set(this.draft.steps.map((step) => step.stored.id));
      const workflow = input.value.trim();
      if (!workflow) throw new Refusal({ error: "Give the job's name or id." }); // Or all jobs would be listed.
      /** @type {Job[]} */
      const jobs = await get("jobs", { workflow });
      if (!jobs.some((job) => known.has(job.id))) this.draft.load(jobs);
    };
    await dialog({ title: "Add an existing job", action: "Add", submit }, labelled("Its name or id", input));
    this.onChange();
  }

  /** @param {Fields} job @param {(step: Step) => void} [place] */
  #add(job, place) {
    this.draft.checkName(job);
    const step = this.draft.add(job);
    place?.(step);
    this.onChange();
  }

  /** @param {Step} step */
  async #edit(step) {
    /** @param {Fields} job */
    const save = (job) => {
      this.draft.checkName(job, step);
      step.job = job;
    };
    const remove = dialogButton("Delete this step", () => this.draft.delete(step), "danger");
    await editJob(step.job, save, { isStep: true, extra: h("div.actions", {}, remove) });
    this.onChange();
  }

  /** @param {Step} parent @param {Step} child */
  #join(parent, child) {
    const wasScheduled = child.isScheduled;
    this.#joining = null;
    try {
      this.draft.join(parent, child);
      if (wasScheduled && !child.isScheduled) toast(`The schedule of ${child.name} has moved to the new first step.`);
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    this.onChange();
  }

  /** @param {Step} step */
  #editableBox(step) {
    const press = () => (this.#joining ? this.#join(this.#joining, step) : this.#edit(step));
    const pressDot = () => {
      this.#joining = this.#joining === step ? null : step;
      this.onChange();
    };
    /** @param {PointerEvent} event */
    const onpointerdown = (event) => dragLine(this.graph, event, (key) => this.#join(step, this.#stepOf(key)));
    const dot = { "aria-label": `Join ${step.name} to`, "aria-pressed": String(this.#joining === step) };
    return [
      h("button.box", { onclick: press, onpointerdown }, labelOf(step)),
      h("button.port", { onclick: pressDot, onpointerdown, ...dot }),
    ];
  }

  /** @param {string} parentKey @param {string} childKey */
  #edgeHandle(parentKey, childKey) {
    const parent = this.#stepOf(parentKey);
    const child = this.#stepOf(childKey);
    const title = `The edge from ${parent.name} to ${child.name}`;
    const offer = async () => {
      const remove = dialogButton("Remove the edge", () => this.draft.separate(parent, child), "danger");
      const wantsStep = await dialog({ title, action: "Insert a step" }, h("div.actions", {}, remove));
      if (wantsStep) await this.addStep((step) => this.draft.insert(step, parent, child));
      this.onChange();
      if (!wantsStep && !child.parents.includes(parent)) this.graph.reveal(child.key); // The focus was on the edge.
    };
    return button("⋯", offer, { kind: "handle", label: title });
  }

  /** @param {string} key */
  #stepOf(key) {
    return /** @type {Step} */ (this.draft.steps.find((step) => step.key === key));
  }
}

/**
 * A button that does its work and closes the dialog that it is in.
 * @param {string} text
 * @param {() => void} work
 * @param {string} kind
 */
function dialogButton(text, work, kind) {
  const element = button(text, finish, { kind });
  function finish() {
    work();
    element.closest("dialog")?.close();
  }
  return element;
}

/** @param {Step} step */
function labelOf(step) {
  const { paused, cron, on = "success", when } = step.job;
  const rules = [
    paused && "paused",
    step.isScheduled ? cron : step.isFirst && "when asked",
    (on !== "success" || !step.isFirst) && `on ${on ?? "success"}`,
    when && (when === "else" ? "else" : `when ${when}`),
  ];
  return [h("strong", {}, step.name), h("span.hint", {}, rules.filter(Boolean).join(", "))];
}
