// Forms and questions in front of the page.

import { h } from "./dom.js";
import { messageOf, Refusal } from "./errors.js";

/** What `submit` returns if the user has thought better of it. */
export const STAY_OPEN = Symbol("stay open");

/**
 * @typedef {object} DialogOptions
 * @property {string} title
 * @property {string} action The text of the button that submits.
 * @property {string} [kind] The class of that button.
 * @property {string} [dismiss] The text of the button that leaves.
 * @property {boolean} [outlivesView] It stays when the address changes.
 * @property {() => unknown} [submit] If it throws, the form stays as it was typed.
 */

/**
 * Shows a form, and says whether it was submitted.
 * @param {DialogOptions} options
 * @param {Content[]} content
 * @returns {Promise<boolean>}
 */
export function dialog(options, ...content) {
  const { title, action, kind = "primary", dismiss = "Cancel", outlivesView, submit } = options;
  const problem = h("p.problem", { role: "alert" });
  const buttons = [
    h("button", { type: "button", onclick: leave }, dismiss),
    h(`button.${kind}`, {}, action),
  ];
  const footer = h("footer", {}, problem, h("div.actions.end", {}, buttons));
  const form = h("form.stack", { onsubmit }, h("h2", {}, title), content, footer);
  const element = h("dialog", { "aria-label": title, oncancel: leave }, form);
  element.toggleAttribute("data-outlives-view", Boolean(outlivesView));

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      const outcome = await submit?.();
      if (outcome !== STAY_OPEN) element.close("submitted");
    } catch (error) {
      problem.textContent = messageOf(error);
      pointAt(form, error instanceof Refusal ? error.field : undefined);
    }
    element.ariaBusy = null;
  }

  /** A refusal was about the form as it was then, so an edit takes it away. */
  function onEdited() {
    element.toggleAttribute("data-edited", true);
    problem.textContent = "";
    unmark(form);
  }

  /** @param {Event} event */
  async function leave(event) {
    event.preventDefault();
    if (!element.matches("[data-edited]") || (await mayDiscard())) element.close();
  }

  form.addEventListener("input", onEdited);
  const onInvalid = (/** @type {Fields} */ event) => reveal(event.target);
  form.addEventListener("invalid", onInvalid, { capture: true });
  // A browser lets a page refuse only the first `cancel`, so Escape is caught before that.
  element.addEventListener("keydown", (event) => event.key === "Escape" && leave(event));
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "submitted");
    });
  });
}

/**
 * Asks before something that cannot be undone. The focus starts on the harmless answer.
 * @param {string} title
 * @param {string} consequence
 * @param {string} action
 * @param {() => unknown} [submit]
 */
export function confirmFirst(title, consequence, action, submit) {
  return dialog(
    { title, action, kind: "danger", dismiss: "Go back", submit },
    h("p", {}, consequence),
  );
}

export function mayDiscard() {
  return confirmFirst("Discard your changes?", "They have not been saved.", "Discard");
}

export function hasEditedDialog() {
  return dialogsOfView().some((element) => element.matches("[data-edited]"));
}

export function closeDialogs() {
  for (const element of dialogsOfView()) element.close();
}

/** The dialogs that belong to the view under them. */
function dialogsOfView() {
  const all = [...document.querySelectorAll("dialog")];
  return all.filter((element) => element.open && !element.matches("[data-outlives-view]"));
}

/**
 * Marks the input of a refused field, and puts the focus there.
 * @param {Element} form
 * @param {string} [field]
 */
function pointAt(form, field) {
  unmark(form);
  const named = field && form.querySelector(`[name="${CSS.escape(field)}"]`);
  if (!named) return;
  const input = /** @type {HTMLElement} */ (named.querySelector("input") ?? named);
  reveal(input);
  input.ariaInvalid = "true";
  input.focus();
}

/** @param {Element} form */
function unmark(form) {
  for (const marked of form.querySelectorAll("[aria-invalid]")) marked.ariaInvalid = null;
}

/** @param {Element} input */
function reveal(input) {
  input.closest("details")?.toggleAttribute("open", true);
}
