// One workflow: its drawing, and its latest flows.

import { call, get } from "../api.js";
import { button, labelled, select, toast } from "../controls.js";
import { confirmFirst, dialog, mayDiscard } from "../dialog.js";
import { h, render } from "../dom.js";
import { messageOf } from "../errors.js";
import { Draft } from "../graph/draft.js";
import { Drawing } from "../graph/drawing.js";
import { namesOf, saveDraft } from "../graph/saving.js";
import { card, empty, go, heading, linkButton } from "../parts.js";
import { may } from "../session.js";
import { flowsTable } from "../tables.js";

/** @import { Step } from "../graph/draft.js" */

const LATEST_FLOWS = 8;

/** @param {import("../page.js").Page} page */
export function show(page) {
  const above = h("div");
  const notes = h("div");
  const below = h("div");
  const drawing = new Drawing(page, draw);
  let isLoaded = page.id === "new";
  let problem = "";
  page.root.append(above, card(null, drawing.graph.element, notes), below);
  page.hasUnsavedWork = () => drawing.draft.isChanged;

  /** Where the flows of the job in the address begin. */
  function firstStep() {
    const { steps } = drawing.draft;
    const opened = steps.find((step) => String(step.stored.id) === page.id) ?? steps.at(0);
    return opened?.isJoin ? opened : opened?.firsts()[0];
  }

  async function save() {
    const names = namesOf(drawing.draft.deleted);
    if (names && !(await confirmFirst("Delete steps?", `Saving deletes ${names} for good.`, "Delete and save"))) return;
    drawing.graph.element.inert = true; // The answer would overwrite an edit that is made meanwhile.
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
    drawing.graph.element.inert = false;
    draw();
  }

  async function discard() {
    if (!(await mayDiscard())) return;
    drawing.draft = new Draft();
    isLoaded = page.id === "new";
    problem = "";
  }

  function buttons() {
    const { isChanged, steps } = drawing.draft;
    const editing = [
      button("Add job", () => drawing.addStep()),
      button("Add existing", () => drawing.addExisting()),
      button("Discard", discard, { enabled: isChanged }),
      button("Save", save, { kind: "primary", enabled: isChanged }),
    ];
    const running = button("Run", () => run(steps), { enabled: steps.length && !isChanged });
    return [may("admin") && editing, may("run") && running];
  }

  function draw() {
    const first = firstStep();
    const title = first?.stored.id ? `Workflow of ${first.name}` : "New workflow";
    render(above, heading(title, drawing.draft.isChanged && h("span.tag", {}, "not saved"), buttons()));
    drawing.draw();
    render(
      notes,
      problem && h("p.notice.failed", { role: "alert" }, problem),
      drawing.draft.warnings().map((warning) => h("p.notice", {}, warning)),
      !first && empty("Add a few jobs, then drag from one to another to join them."),
      first && may("admin") && h("p.hint", { role: "status" }, drawing.help),
    );
  }

  /**
   * The drawing is loaded once, so that it holds still while it is edited.
   * @returns {Promise<Flow[]>}
   */
  async function load() {
    const jobs = isLoaded ? [] : await get("jobs", { workflow: page.id });
    if (!isLoaded) drawing.draft.load(jobs);
    isLoaded = true;
    const job = firstStep()?.stored.id;
    return job ? get("flows", { job, limit: LATEST_FLOWS }) : [];
  }

  page.follow(load, (flows) => {
    draw();
    const all = h("div.actions.end", {}, linkButton(`flows?job=${firstStep()?.stored.id}`, "All flows"));
    render(below, flows.length > 0 && card("Latest flows", flowsTable(flows), all));
  });
}

/**
 * Where several flows meet, it asks which to start.
 * @param {Step[]} steps
 */
async function run(steps) {
  const firsts = steps.filter((step) => step.isFirst);
  const choice = select(Object.fromEntries(firsts.map((step) => [step.stored.id, step.name])), null);
  const submit = async () => go(`flows/${(await call("POST", `jobs/${choice.value}/run`)).flow}`);
  if (firsts.length === 1) await submit();
  else await dialog({ title: "Run which flow?", action: "Run", submit }, labelled("First job", choice));
}
