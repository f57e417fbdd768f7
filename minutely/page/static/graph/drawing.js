// The gestures of the workflow editor. They change only the draft, and each can be undone.

import { editJob } from "../actions.js";
import { get } from "../api.js";
import { button, labelled, toast } from "../controls.js";
import { dialog } from "../dialog.js";
import { h } from "../dom.js";
import { messageOf, Refusal } from "../errors.js";
import { link } from "../parts.js";
import { may } from "../session.js";
import { isElse } from "./branches.js";
import { closingButton } from "./closing.js";
import { Draft } from "./draft.js";
import { dragLine } from "./drag.js";
import { askAboutEdge, edgeTitle } from "./edge.js";
import { Graph } from "./graph.js";

/** @import { Step } from "./step.js" */

const HELP = `Drag from a job's dot to the job that should follow it, or press the dot and then
  that job. Press a job to edit or delete it, and the ⋯ on an edge to set its period, insert a job
  or remove the edge. A dashed edge leads to a job that begins a flow of its own.`;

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
    const listening = new AbortController();
    addEventListener("keydown", (event) => this.#onKey(event, listening), listening);
  }

  get help() {
    return this.#joining ? `Now press the job that should follow ${this.#joining.name}.` : HELP;
  }

  draw() {
    const flowStarts = new Map();
    const boxes = this.draft.steps.map((step) => ({
      key: step.key,
      name: step.name,
      parents: step.parents.map((parent) => parent.key),
      hasOwnFlow: step.flowStart(flowStarts) === step,
      content: may("admin") ? this.#editableBox(step) : linkedBox(step),
    }));
    const handleOf = may("admin") ? this.#edgeHandle.bind(this) : undefined;
    this.graph.draw(boxes, { handleOf });
  }

  undo() {
    this.#announce("Undone", this.draft.history.undo());
  }

  redo() {
    this.#announce("Redone", this.draft.history.redo());
  }

  /** @param {(step: Step) => void} [place] Gives the new step its edges. */
  async addStep(place) {
    /** @param {Fields} job */
    const add = (job) => {
      this.draft.checkName(job);
      this.#change(`add ${job.name}`, () => {
        const step = this.draft.add(job);
        place?.(step);
      });
    };
    const isAdded = await editJob({}, add, { isStep: true });
    const newest = this.draft.steps.at(-1);
    if (isAdded && newest) this.graph.reveal(newest.key);
  }

  async addExisting() {
    const input = h("input", { required: true });
    const submit = () => this.#bringIn(input.value.trim());
    const title = "Add an existing job";
    await dialog({ title, action: "Add", submit }, labelled("Its name or id", input));
  }

  /** Adds a job with its whole workflow. @param {string} workflow A job's name or id. */
  async #bringIn(workflow) {
    // Without a name, the daemon would list all jobs.
    if (!workflow) throw new Refusal({ error: "Give the job's name or id." });
    /** @type {Job[]} */
    const jobs = await get("jobs", { workflow });
    const { steps, deleted } = this.draft;
    const known = new Set([...steps, ...deleted].map((step) => step.stored.id));
    if (jobs.some((job) => known.has(job.id))) {
      throw new Refusal({ error: `${workflow} is in this drawing already.` });
    }
    this.#change(`add ${workflow}`, () => this.draft.load(jobs));
  }

  /** @param {string} label @param {() => void} edit */
  #change(label, edit) {
    this.#joining = null;
    this.draft.history.record(label, edit);
    this.onChange();
  }

  /** @param {string} verb @param {string | null} label */
  #announce(verb, label) {
    if (!label) return;
    this.#joining = null;
    toast(`${verb}: ${label}`);
    this.onChange();
  }

  /** @param {KeyboardEvent} event @param {AbortController} listening */
  #onKey(event, listening) {
    const { element } = this.graph;
    if (!element.isConnected) return listening.abort(); // The user has left this view.
    if (element.inert || isForSomethingElse(event)) return;
    const shortcut = shortcutOf(event);
    if (shortcut) event.preventDefault();
    if (shortcut === "undo") this.undo();
    if (shortcut === "redo") this.redo();
    if (event.key === "Escape" && this.#joining) this.#pressDot(this.#joining);
  }

  /** @param {Step} step */
  async #edit(step) {
    /** @param {Fields} job */
    const save = (job) => {
      this.draft.checkName(job, step);
      this.#change(`edit ${step.name}`, () => this.draft.edit(step, job));
    };
    const remove = () => this.#change(`delete ${step.name}`, () => this.draft.delete(step));
    const extra = h("div.actions", {}, closingButton("Delete this job", remove, "danger"));
    await editJob(step.job, save, { isStep: true, extra });
    if (!this.draft.steps.includes(step)) this.graph.focus(); // The focus was on the deleted box.
  }

  /** @param {Step} parent @param {Step} child */
  #join(parent, child) {
    try {
      this.#change(`join ${parent.name} to ${child.name}`, () => this.draft.join(parent, child));
    } catch (error) {
      toast(messageOf(error), "bad");
      this.onChange();
    }
  }

  /** @param {Step} step */
  #pressBox(step) {
    if (this.#joining) this.#join(this.#joining, step);
    else this.#edit(step);
  }

  /** @param {Step} step */
  #pressDot(step) {
    this.#joining = this.#joining === step ? null : step;
    this.onChange();
  }

  /** @param {Step} step */
  #editableBox(step) {
    /** @param {PointerEvent} event */
    const drag = (event) => {
      dragLine(this.graph, event, (key) => this.#join(step, this.#stepOf(key)));
    };
    /** A finger on a box scrolls the drawing. @param {PointerEvent} event */
    const dragWithMouse = (event) => {
      if (event.pointerType === "mouse") drag(event);
    };
    const box = { onclick: () => this.#pressBox(step), onpointerdown: dragWithMouse };
    const dot = {
      onclick: () => this.#pressDot(step),
      onpointerdown: drag,
      "aria-label": `Join ${step.name} to`,
      "aria-pressed": String(this.#joining === step),
    };
    return [h("button.box", box, labelOf(step)), h("button.port", dot)];
  }

  /** @param {string} parentKey @param {string} childKey */
  #edgeHandle(parentKey, childKey) {
    const parent = this.#stepOf(parentKey);
    const child = this.#stepOf(childKey);
    const label = edgeTitle(parent, child);
    return button("⋯", () => this.#editEdge(parent, child), { kind: "handle", label });
  }

  /** @param {Step} parent @param {Step} child */
  async #editEdge(parent, child) {
    const { action, word } = await askAboutEdge(parent, child);
    const edge = `the edge from ${parent.name} to ${child.name}`;
    if (action === "period") {
      this.#change(`set the period of ${edge}`, () => child.setWord(parent, word));
    } else if (action === "insert") {
      await this.addStep((step) => {
        child.setWord(parent, word);
        this.draft.insert(step, parent, child);
      });
    } else if (action === "remove") {
      this.#change(`remove ${edge}`, () => this.draft.separate(parent, child));
      this.graph.reveal(child.key); // The focus was on the edge.
    }
  }

  /** @param {string} key */
  #stepOf(key) {
    return /** @type {Step} */ (this.draft.steps.find((step) => step.key === key));
  }
}

/** A dialog and a text field have their own use for these keys. @param {KeyboardEvent} event */
function isForSomethingElse({ target }) {
  return target instanceof Element && target.matches("dialog, dialog *, textarea, [type=text]");
}

/** @param {KeyboardEvent} event */
function shortcutOf({ key, ctrlKey, metaKey, shiftKey }) {
  if (!ctrlKey && !metaKey) return null;
  if (key.toLowerCase() === "z") return shiftKey ? "redo" : "undo";
  return ctrlKey && key === "y" ? "redo" : null;
}

/** @param {Step} step */
function linkedBox(step) {
  return link(`jobs/${step.job.id}`, h("span.box", {}, labelOf(step)));
}

/** @param {Step} step */
function labelOf(step) {
  return [h("strong", {}, step.name), h("span.hint", {}, captionOf(step))];
}

/** When the job runs, in brief, as in "on success, if rows > 0". @param {Step} step */
function captionOf(step) {
  const { paused, cron, when } = step.job;
  const parts = [];
  if (paused) parts.push("paused");
  if (step.isFirst) parts.push(step.isScheduled ? cron : "by hand");
  if (!step.isFirst || step.on !== "success") parts.push(`on ${step.on}`);
  for (const parent of step.parents) {
    const word = step.wordFor(parent);
    if (word) parts.push(`${word.replace("_", " ")} of ${parent.name}`);
  }
  if (when) parts.push(isElse(step) ? "else" : `if ${when}`);
  return parts.join(", ");
}
