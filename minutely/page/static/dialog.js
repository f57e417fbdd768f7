// Forms and questions in front of the page.

import { h } from "./dom.js";
import { messageOf, Refusal } from "./errors.js";

/**
 * Shows a form, and says whether it was submitted. If `submit` throws, the form stays as it was typed.
 * @param {{ title: string, action: string, kind?: string, dismiss?: string, submit?: () => unknown }} options
 * @param {Content[]} content
 * @returns {Promise<boolean>}
 */
export function dialog(
  { title, action, kind = "primary", dismiss = "Cancel", submit },
  ...content
) {
  const problem = h("p.problem", { role: "alert" });
  const buttons = [
    h("button", { type: "button", onclick: leave }, dismiss),
    h(`button.${kind}`, {}, action),
  ];
  const footer = h("footer", {}, problem, h("div.actions.end", {}, buttons));
  const form = h("form.stack", { onsubmit }, h("h2", {}, title), content, footer);
  const element = h("dialog", { "aria-label": title, oncancel: leave }, form);
  let isBusy = false;

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await submit?.();
      element.close("submitted");
    } catch (error) {
      problem.textContent = messageOf(error);
      pointAt(form, error instanceof Refusal ? error.field : undefined);
    }
    isBusy = false;
  }

  /** @param {Event} event */
  async function leave(event) {
    event.preventDefault();
    if (!element.matches("[data-edited]") || (await mayDiscard())) element.close();
  }

  form.addEventListener("input", () => element.toggleAttribute("data-edited", true));
  form.addEventListener("invalid", (event) => reveal(/** @type {Element} */ (event.target)), {
    capture: true,
  });
  // A browser lets a page refuse only the first `cancel`, so the key is caught before it becomes one.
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

/**
 * Marks the input of a refused field, and puts the focus there.
 * @param {Element} form
 * @param {string} [field]
 */
function pointAt(form, field) {
  for (const marked of form.querySelectorAll("[aria-invalid]")) marked.ariaInvalid = null;
  const named = field && form.querySelector(`[name="${CSS.escape(field)}"]`);
  if (!named) return;
  const input = /** @type {HTMLElement} */ (named.querySelector("input") ?? named);
  reveal(input);
  input.ariaInvalid = "true";
  input.focus();
}

/** @param {Element} input */
function reveal(input) {
  input.closest("details")?.toggleAttribute("open", true);
}
