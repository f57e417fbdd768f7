// The kinds of input that the job form is made of. Each shows a value, and reads it back.

import { get } from "../api.js";
import { labelled, select } from "../controls.js";
import { h, render } from "../dom.js";
import { messageOf, Refusal } from "../errors.js";
import { parseJson } from "../json.js";
import { labelOf } from "../labels.js";
import { withUnit } from "../units.js";

/**
 * @typedef {{ element: HTMLElement, read: () => unknown }} Input
 * @typedef {(field: string, value: any, job: Fields) => Input} InputMaker
 * @typedef {object} Notation How a value is written in a text box.
 * @property {(value: any, field: string) => string} show
 * @property {(text: string, field: string) => unknown} read
 * @typedef {object} TextOptions
 * @property {string} [example]
 * @property {Content} [help]
 * @property {number} [rows]
 * @property {boolean} [required]
 * @property {Notation} [notation]
 */

const SET_VALUE = `\${setValue(rows=3)}`;
const SETTING_VARIABLES = `A job sets a variable for its followers by printing ${SET_VALUE}.`;

/** @type {Notation} */
const PLAIN = { show: String, read: (text) => text };

/** @type {Notation} */
export const NUMBER = { show: String, read: numberOrText };

/**
 * A duration or a size. The daemon reads the unit.
 * @type {Notation}
 */
export const WITH_UNIT = { show: showWithUnit, read: numberOrText };

/** @type {Notation} */
export const NAMES = { show: (names) => [names].flat().join(", "), read: splitAtCommas };

/** @type {Notation} */
export const NUMBERS = {
  show: NAMES.show,
  read(text, field) {
    const numbers = splitAtCommas(text).map(numberOrText);
    if (numbers.every(Number.isInteger)) return numbers;
    throw new Refusal({ field, error: "Give whole numbers, with commas between them." });
  },
};

/** @type {Notation} */
export const NUMBER_OR_NAMES = {
  show: NAMES.show,
  read: (text) => (/^\d+$/.test(text) ? Number(text) : splitAtCommas(text)),
};

/**
 * A line for the shell, or a JSON list of a program and its arguments.
 * @type {Notation}
 */
export const COMMAND = {
  show: (value) => (typeof value === "string" ? value : JSON.stringify(value)),
  read(text, field) {
    if (!text.startsWith('["')) return text;
    return readJson(text, field, "This starts like a JSON list, but is none.");
  },
};

/**
 * What is no whole number stays text, for the daemon to read or to refuse.
 * @param {string} text
 */
function numberOrText(text) {
  return /^-?\d+$/.test(text) ? Number(text) : text;
}

/** @param {string} text */
function splitAtCommas(text) {
  return text.split(/\s*,\s*/).filter(Boolean);
}

/**
 * A job in a drawing that is not saved yet still holds the text that was typed.
 * @param {number | string} value
 * @param {string} field
 */
function showWithUnit(value, field) {
  return typeof value === "number" ? withUnit(field, value) : value;
}

/** @param {string} text @param {string} field @param {string} complaint */
function readJson(text, field, complaint) {
  try {
    return parseJson(text);
  } catch {
    throw new Refusal({ field, error: `${complaint} Check its quotes and brackets.` });
  }
}

/**
 * A text box. An empty one reads as null, which gives the field its default.
 * @param {TextOptions} [options]
 * @returns {InputMaker}
 */
export function text({ example, help, rows, required, notation = PLAIN } = {}) {
  return (field, value) => {
    const input = textBox({ name: field, required, rows, placeholder: example });
    input.value = value === null || value === undefined ? "" : notation.show(value, field);
    const shown = input.value;
    function read() {
      // A notation may not give back exactly what it was given.
      if (input.value === shown) return value;
      const typed = input.value.trim();
      return typed ? notation.read(typed, field) : null;
    }
    return { element: labelled(labelOf(field), input, help), read };
  };
}

/** @param {Fields} properties */
function textBox(properties) {
  const all = { ...properties, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return properties.rows ? h("textarea.mono", all) : h("input", all);
}

/**
 * @param {Record<string, string>} choices
 * @param {(text: string) => unknown} [convert]
 * @returns {InputMaker}
 */
export function oneOf(choices, convert = String) {
  return (field, value) => {
    const isUnlisted = value && !Object.hasOwn(choices, value);
    const offered = isUnlisted ? { ...choices, [value]: value } : choices;
    const input = select(offered, value, { name: field });
    return { element: labelled(labelOf(field), input), read: () => convert(input.value) || null };
  };
}

/**
 * The body of a call. The user says whether it is JSON or text, so nothing is guessed.
 * @type {InputMaker}
 */
export function body(field, value) {
  const shownType = typeof value === "string" ? "text" : "json";
  const type = select({ json: "JSON", text: "Plain text" }, shownType);
  const input = textBox({ name: field, rows: 2, placeholder: "None" });
  if (value !== null && value !== undefined) input.value = COMMAND.show(value, field);
  const shown = input.value;

  function read() {
    if (input.value === shown && type.value === shownType) return value;
    if (!input.value.trim()) return null;
    if (type.value === "text") return input.value;
    const advice = "To send it as it is, choose “Plain text”.";
    const json = readJson(input.value, field, `The body is not JSON. ${advice}`);
    // The daemon would send a lone string as text, and null as no body at all.
    if (typeof json !== "string" && json !== null) return json;
    throw new Refusal({ field, error: `A JSON body cannot be a lone string or null. ${advice}` });
  }

  const inputs = [labelled(labelOf(field), input), labelled("Sent as", type)];
  return { element: h("div.fields.body", {}, inputs), read };
}

/**
 * A condition, which the daemon checks as it is typed.
 * @type {InputMaker}
 */
export function condition(field, value, job) {
  const verdict = h("div", { "aria-live": "polite" });
  const makeInput = text({ example: "rows > 0, or else", help: [verdict, SETTING_VARIABLES] });
  const input = makeInput(field, value, job);
  input.element.addEventListener("input", async () => {
    const when = input.read();
    const content = when ? await verdictOn(String(when)) : null;
    if (when === input.read()) render(verdict, content);
  });
  return input;
}

/** @param {string} when */
async function verdictOn(when) {
  try {
    await get("condition", { when });
    return h("p.valid", {}, "The condition can be read.");
  } catch (error) {
    return h("p.problem", {}, messageOf(error));
  }
}
