// Inputs for write-only values. A stored value shows as a mask, and is kept unless it is typed over.

import { button, select } from "../controls.js";
import { h } from "../dom.js";
import { Refusal } from "../errors.js";
import { isMask, textOf } from "./changes.js";

/** @import { InputMaker } from "./inputs.js" */

/** The last two are masked in output, whatever their name or length. Their keys are those of the API. */
const ORIGINS = { text: "Value", secret: "Secret value", file: "From file" };

/**
 * One secret.
 * @param {string} label
 * @param {string} help
 * @returns {InputMaker}
 */
export function secret(label, help) {
  return (name, value) => {
    const input = secretInput(label, value ?? "");
    const element = group(name, label, h("div.secret", {}, input.element), h("div.hint", {}, help));
    return { element, read: () => input.read() || null };
  };
}

/**
 * Secrets by name, such as variables.
 * @param {string} label
 * @param {string} noun
 * @returns {InputMaker}
 */
export function namedSecrets(label, noun) {
  /** @param {[string, Secret]} entry */
  function makeRow([name, value]) {
    const nameInput = h("input.mono", {
      value: name,
      placeholder: "Name",
      "aria-label": `Name of the ${noun}`,
    });
    const valueInput = secretInput(`Value of the ${noun}`, value);
    return {
      element: [nameInput, valueInput.element],
      read: () => [nameInput.value.trim(), valueInput.read()],
    };
  }
  return (field, values) => {
    const rows = growingList(noun, Object.entries(values ?? {}), ["", ""], makeRow);
    function read() {
      const entries = rows.read().filter(([name, value]) => name || value);
      const named = Object.fromEntries(entries);
      if ("" in named || Object.keys(named).length < entries.length) {
        throw new Refusal({ field, error: `Each ${noun} needs a name of its own.` });
      }
      return named;
    }
    return { element: group(field, label, rows.element), read };
  };
}

/**
 * Where alerts go: null means the daemon's receivers, and an empty list nobody.
 * @type {InputMaker}
 */
export function receivers(name, urls) {
  const rows = growingList("receiver", urls ?? [], "", (url) =>
    secretInput("URL of the receiver", url),
  );
  const silent = h("input", { type: "checkbox", checked: urls?.length === 0 });
  const fallback = h(
    "label.check",
    {},
    silent,
    "With no receiver here, do not alert the daemon's either",
  );
  function read() {
    const given = rows.read().filter(Boolean);
    return given.length || silent.checked ? given : null;
  }
  return { element: group(name, "Alerts go to", rows.element, fallback), read };
}

/** @param {string} label @param {Secret} value */
function secretInput(label, value) {
  const shownOrigin = typeof value === "string" ? "text" : Object.keys(value)[0];
  const origin = select(ORIGINS, shownOrigin, { "aria-label": `${label}: where it comes from` });
  const input = h("input.mono", { value: textOf(value), "aria-label": label, autocomplete: "off" });
  const shown = input.value;
  input.addEventListener("beforeinput", () => {
    if (isMask(input.value) && input.value === shown) input.value = ""; // Or the mask would become part of the secret.
  });
  origin.addEventListener("change", () => {
    input.placeholder = origin.value === "file" ? "/run/secrets/name" : "";
    if (!input.value || input.value === shown)
      input.value = origin.value === shownOrigin ? shown : "";
  });
  function read() {
    if (origin.value === "text" || !input.value) return input.value;
    return origin.value === "file" ? { file: input.value.trim() } : { secret: input.value };
  }
  return { element: [origin, input], read };
}

/**
 * Rows that can be added and removed.
 * @template Value
 * @param {string} noun
 * @param {Value[]} values
 * @param {Value} blank
 * @param {(value: Value) => { element: Content, read: () => any }} makeRow
 */
function growingList(noun, values, blank, makeRow) {
  const list = h("div.stack");
  /** @type {Map<HTMLElement, () => any>} */
  const readers = new Map();

  /** @param {Value} value */
  function add(value) {
    const { element, read } = makeRow(value);
    const row = h("div.secret", {}, element, button("×", remove, { label: `Remove the ${noun}` }));
    function remove() {
      row.dispatchEvent(new Event("input", { bubbles: true }));
      readers.delete(row);
      row.remove();
      adder.focus();
    }
    readers.set(row, read);
    list.append(row);
    return row;
  }

  const adder = button(`Add a ${noun}`, () => add(blank).querySelector("input")?.focus());
  values.forEach(add);
  return { element: [list, adder], read: () => [...readers.values()].map((read) => read()) };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {Content[]} content
 */
function group(name, label, ...content) {
  return h("fieldset.secrets", { name }, h("legend", {}, label), content);
}
