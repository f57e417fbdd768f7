// Inputs for write-only values. The mask of a stored value is never in the text box, where an edit
// could damage it. The box starts empty, and the value is kept for as long as the box stays so.

import { call } from "../api.js";
import { button, select } from "../controls.js";
import { h, render } from "../dom.js";
import { Refusal } from "../errors.js";
import { labelOf } from "../labels.js";
import { isMask, textOf } from "./changes.js";

/** @import { InputMaker } from "./inputs.js" */

/** The keys of the last two are those of the API. */
const ORIGINS = { text: "Value", secret: "Secret value", file: "From file" };
/** @type {Record<string, string>} */
const MASKING = {
  whole: "Hidden in output.",
  part: "The password in it is hidden in output.",
  none: "Not hidden in output. To hide it, choose “Secret value”.",
};
const TYPING_PAUSE_MILLISECONDS = 250;

/** The input for one write-only value. */
class SecretInput {
  #field;
  #origin;
  #box;
  /**
   * The mask of the stored value, if there is one to keep.
   * @type {Secret | null}
   */
  #stored;

  /** @param {string} field @param {string} label @param {Secret} value */
  constructor(field, label, value) {
    const origin = typeof value === "string" ? "text" : Object.keys(value)[0];
    this.#field = field;
    this.#stored = isMask(value) ? value : null;
    this.#origin = select(ORIGINS, origin, { "aria-label": `${label}: where it comes from` });
    this.#box = h("input.mono", {
      value: this.#stored ? "" : textOf(value),
      "aria-label": label,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    });
    this.#origin.addEventListener("change", () => this.#showPlaceholder());
    this.#showPlaceholder();
    this.element = [this.#origin, this.#box];
  }

  /** @returns {Secret} */
  read() {
    const typed = this.#box.value;
    const origin = this.#origin.value;
    if (!typed) return this.#stored ? this.#keptValue() : "";
    if (origin === "file") return { file: typed.trim() };
    return origin === "secret" ? { secret: typed } : typed;
  }

  /** Whether the value would be empty although its kind needs one. */
  get isLacking() {
    return this.#origin.value !== "text" && !this.#box.value && !this.#stored;
  }

  clear() {
    this.#stored = null;
    this.#box.value = "";
    this.#showPlaceholder();
    this.#box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #keptValue() {
    const mask = textOf(this.#stored ?? "");
    if (this.#canKeep()) return this.#origin.value === "secret" ? { secret: mask } : mask;
    const wanted = this.#origin.value === "file" ? "the path of the file" : "the value again";
    throw new Refusal({ field: this.#field, error: `The stored value is secret. Type ${wanted}.` });
  }

  /** A stored value can be made secret, but a secret cannot be made plain or become a file. */
  #canKeep() {
    if (!this.#stored || this.#origin.value === "file") return false;
    return this.#origin.value === "secret" || typeof this.#stored === "string";
  }

  #showPlaceholder() {
    const example = this.#origin.value === "file" ? "/run/secrets/name" : "";
    this.#box.placeholder = this.#canKeep() ? "*** (kept)" : example;
  }
}

/**
 * One secret.
 * @param {string} help
 * @returns {InputMaker}
 */
export function secret(help) {
  return (field, value) => {
    const label = labelOf(field);
    const input = new SecretInput(field, label, value ?? "");
    const remover = button("×", () => input.clear(), { label: `Remove the ${label}` });
    const row = h("div.secret", {}, input.element, remover);
    return {
      element: group(field, row, h("div.hint", {}, help)),
      read: () => input.read() || null,
    };
  };
}

/**
 * Secrets by name, such as variables.
 * @param {string} noun
 * @returns {InputMaker}
 */
export function namedSecrets(noun) {
  return (field, values, job) => {
    /** @param {[string, Secret]} entry */
    const makeRow = (entry) => namedRow(field, noun, entry, job.id);
    const rows = growingList(noun, Object.entries(values ?? {}), ["", ""], makeRow);
    function read() {
      const entries = rows.read().filter(([name, value]) => name || value);
      const named = Object.fromEntries(entries);
      if ("" in named || Object.keys(named).length < entries.length) {
        throw new Refusal({ field, error: `Each ${noun} needs a name of its own.` });
      }
      return named;
    }
    return { element: group(field, rows.element), read };
  };
}

/**
 * A name and its value, with a line that says whether output hides the value.
 * @param {string} field
 * @param {string} noun
 * @param {[string, Secret]} entry
 * @param {number} [job] The job that has the stored value.
 */
function namedRow(field, noun, [shownName, shownValue], job) {
  const nameBox = h("input.mono", {
    value: shownName,
    placeholder: "Name",
    "aria-label": `Name of the ${noun}`,
    autocapitalize: "off",
  });
  const valueInput = new SecretInput(field, `Value of the ${noun}`, shownValue);
  const masking = h("div.hint.masking", { "aria-live": "polite" });
  let timer = 0;

  /** @returns {[string, Secret]} */
  function read() {
    const name = nameBox.value.trim();
    const value = valueInput.read();
    // A mask stands for the value of one name, so under another it would mean another value.
    if (name !== shownName && isMask(value)) {
      const error = `To rename the ${noun} ${shownName}, type its value again.`;
      throw new Refusal({ field, error });
    }
    if (name && valueInput.isLacking) {
      throw new Refusal({ field, error: `Give the value or the file of the ${noun} ${name}.` });
    }
    return [name, value];
  }

  function askSoon() {
    clearTimeout(timer);
    const ownTimer = setTimeout(async () => {
      const text = await maskingOf(field, read, job);
      if (timer === ownTimer) render(masking, text);
    }, TYPING_PAUSE_MILLISECONDS);
    timer = ownTimer;
  }

  for (const input of [nameBox, ...valueInput.element]) input.addEventListener("input", askSoon);
  // A job may have hundreds of variables, so the daemon is asked only about those in sight.
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    askSoon();
  });
  watcher.observe(nameBox);
  return { element: [nameBox, valueInput.element], note: masking, read };
}

/**
 * Whether output hides a value. Only the daemon has that rule. Without an answer nothing is said,
 * and what is wrong with the row is reported when the form is saved.
 * @param {string} field
 * @param {() => [string, Secret]} read
 * @param {number} [job]
 */
async function maskingOf(field, read, job) {
  try {
    const [name, value] = read();
    if (!name || !value) return null;
    const answer = await call("POST", "masking", { job, [field]: { [name]: value } });
    return MASKING[answer[field][name]];
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

/**
 * Where alerts go: null means the daemon's receivers, and an empty list nobody.
 * @type {InputMaker}
 */
export function receivers(field, urls) {
  /** @param {Secret} url */
  const makeRow = (url) => new SecretInput(field, "URL of the receiver", url);
  const rows = growingList("receiver", urls ?? [], "", makeRow);
  const silent = h("input", { type: "checkbox", checked: urls?.length === 0 });
  const silentText = "With no receiver here, do not alert the daemon's either";
  function read() {
    const given = rows.read().filter(Boolean);
    return given.length || silent.checked ? given : null;
  }
  return { element: group(field, rows.element, h("label.check", {}, silent, silentText)), read };
}

/**
 * Rows that can be added and removed.
 * @template Value
 * @param {string} noun
 * @param {Value[]} values
 * @param {Value} blank
 * @param {(value: Value) => { element: Content, note?: Content, read: () => any }} makeRow
 */
function growingList(noun, values, blank, makeRow) {
  const list = h("div.stack");
  /** @type {Set<{ read: () => any }>} */
  const rows = new Set();

  /** @param {Value} value */
  function add(value) {
    const row = makeRow(value);
    const remover = button("×", remove, { label: `Remove the ${noun}` });
    const element = h("div", {}, h("div.secret", {}, row.element, remover), row.note);
    function remove() {
      element.dispatchEvent(new Event("input", { bubbles: true }));
      rows.delete(row);
      element.remove();
      adder.focus();
    }
    rows.add(row);
    list.append(element);
    return element;
  }

  const adder = button(`Add a ${noun}`, () => add(blank).querySelector("input")?.focus());
  values.forEach(add);
  return { element: [list, adder], read: () => [...rows].map((row) => row.read()) };
}

/** @param {string} field @param {Content[]} content */
function group(field, ...content) {
  return h("fieldset.secrets", { name: field }, h("legend", {}, labelOf(field)), content);
}
