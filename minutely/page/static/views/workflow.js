// One workflow: its grid, and its drawing.

import { call, get } from "../api.js";
import { button, labelled, select, toast } from "../controls.js";
import { dialog, mayDiscard } from "../dialog.js";
import { h, render } from "../dom.js";
import { messageOf } from "../errors.js";
import { Draft } from "../graph/draft.js";
import { Drawing } from "../graph/drawing.js";
import { effectsOf, warningsOf } from "../graph/effects.js";
import { saveDraft } from "../graph/saving.js";
import { GridCard } from "../grid/card.js";
import { card, empty, go, heading, linkButton } from "../parts.js";
import { may } from "../session.js";

/** @import { Step } from "../graph/step.js" */

const SECONDS_BETWEEN_UPDATES = 3;

/** @param {import("../page.js").Page} page */
export function show(page) {
  const above = h("div");
  const tools = h("div.above-drawing");
  const notes = h("div");
  const grid = new GridCard(page);
  const drawing = new Drawing(page, draw);
  let isLoaded = page.id === "new";
  let isSaving = false;
  let problem = "";
  const drawingCard = card(null, tools, drawing.graph.element, notes);
  drawingCard.classList.add("undrawn");
  page.root.append(above, grid.element, drawingCard);
  page.hasUnsavedWork = () => drawing.draft.isChanged;

  /** The step at which the flows of the job in the address begin. */
  function firstStep() {
    const { steps } = drawing.draft;
    const opened = steps.find((step) => String(step.stored.id) === page.id) ?? steps.at(0);
    return opened?.flowStart();
  }

  async function save() {
    if (!(await maySave(drawing.draft))) return;
    // The answer would overwrite an edit that is made meanwhile.
    setSaving(true);
    try {
      await saveDraft(drawing.draft);
      problem = "";
      toast("Saved");
      const first = firstStep();
      if (first) page.moveTo(first.stored.id);
      else go("workflows");
    } catch (error) {
      problem = messageOf(error);
    }
    setSaving(false);
  }

  /** @param {boolean} value */
  function setSaving(value) {
    isSaving = value;
    drawing.graph.element.inert = value;
    draw();
  }

  async function discard() {
    if (!(await mayDiscard())) return;
    drawing.draft = new Draft();
    isLoaded = page.id === "new";
    problem = "";
  }

  function editingButtons() {
    const { isChanged, history } = drawing.draft;
    const isIdle = !isSaving;
    return [
      button("Add job", () => drawing.addStep(), { enabled: isIdle }),
      button("Add existing", () => drawing.addExisting(), { enabled: isIdle }),
      button("Undo", () => drawing.undo(), { enabled: isIdle && history.canUndo, repeats: true }),
      button("Redo", () => drawing.redo(), { enabled: isIdle && history.canRedo, repeats: true }),
      button("Discard", discard, { enabled: isIdle && isChanged }),
      button("Save", save, { kind: "primary", enabled: isIdle && isChanged }),
    ];
  }

  function drawHeading() {
    const { isChanged, steps } = drawing.draft;
    const first = firstStep();
    const id = first?.stored.id;
    const title = id ? `Workflow of ${first.name}` : "New workflow";
    const canRun = steps.length > 0 && !isChanged;
    const actions = [
      id && linkButton(`flows?job=${id}`, `Flows of ${first.name}`),
      may("run") && button("Run", () => run(steps), { enabled: canRun }),
    ];
    render(above, heading(title, isChanged && h("span.tag", {}, "not saved"), actions));
  }

  function drawNotes() {
    const { draft } = drawing;
    const effects = effectsOf(draft);
    const isEmpty = draft.steps.length === 0;
    render(
      notes,
      effects.length > 0 && h("div.effects.notice.queued", {}, "If you save:", listOf(effects)),
      warningsOf(draft.steps).map((warning) => h("p.notice", {}, warning)),
      isEmpty && empty("Add a few jobs, then drag from one to another to join them."),
      !isEmpty && may("admin") && h("p.hint", { role: "status" }, drawing.help),
    );
  }

  function draw() {
    drawHeading();
    const buttons = may("admin") && h("div.actions", {}, editingButtons());
    render(
      tools,
      h("div.bar-of-card", {}, h("h2", {}, "Drawing"), buttons),
      problem && h("p.notice.failed", { role: "alert" }, problem),
    );
    drawingCard.classList.remove("undrawn");
    drawing.draw();
    drawNotes();
  }

  /** The drawing is loaded once, so that it holds still while it is edited. */
  async function loadDrawing() {
    if (isLoaded) return;
    const jobs = await get("jobs", { workflow: page.id });
    if (!isLoaded) drawing.draft.load(jobs);
    isLoaded = true;
  }

  async function load() {
    const [data] = await Promise.all([grid.load(), loadDrawing()]);
    return data;
  }

  /** @param {import("../grid/card.js").GridData | null} data */
  function drawAll(data) {
    drawHeading();
    grid.draw(data);
    if (drawingCard.matches(".undrawn")) afterNextFrame(drawIfShown);
    else draw();
  }

  function drawIfShown() {
    if (page.root.isConnected) draw();
  }

  page.follow(load, drawAll, SECONDS_BETWEEN_UPDATES);
}

/**
 * A large drawing takes a while to lay out, and the grid above it need not wait for that.
 * @param {() => void} work
 */
function afterNextFrame(work) {
  requestAnimationFrame(() => setTimeout(work));
}

/** A save that changes when a stored job runs asks first. @param {Draft} draft */
async function maySave(draft) {
  const effects = effectsOf(draft);
  if (effects.length === 0) return true;
  const deletes = draft.deleted.length > 0;
  const options = {
    title: "This changes what runs",
    action: deletes ? "Delete and save" : "Save the changes",
    kind: deletes ? "danger" : "primary",
    dismiss: "Go back",
  };
  return dialog(options, listOf(effects));
}

/** @param {string[]} sentences */
function listOf(sentences) {
  const items = sentences.map((sentence) => h("li", {}, sentence));
  return h("ul.sentences", {}, items);
}

/**
 * Runs a flow by hand. Where several flows meet, it asks which one.
 * @param {Step[]} steps
 */
async function run(steps) {
  const firsts = steps.filter((step) => step.isFirst);
  const names = Object.fromEntries(firsts.map((step) => [step.stored.id, step.name]));
  const choice = select(names, null);
  async function submit() {
    const started = await call("POST", `jobs/${choice.value}/run`);
    go(`flows/${started.flow}`);
  }
  if (firsts.length === 1) return submit();
  await dialog({ title: "Run which flow?", action: "Run", submit }, labelled("First job", choice));
}
