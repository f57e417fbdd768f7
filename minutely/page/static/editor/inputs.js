// The kinds of input that the job form is made of. Each shows a value, and reads it back.

import { get } from "../api.js";
import { labelled, select } from "../controls.js";
import { h, render } from "../dom.js";
import { messageOf, Refusal } from "../errors.js";
import { parseJson } from "../json.js";

/**
 * @typedef {{ element: HTMLElement, read: () => unknown }} Input
 * @typedef {(name: string, value: any) => Input} InputMaker
 * @typedef {{ show: (value: any) => string, read: (text: string, field: string) => unknown }} Notation
 */

const SETTING_VARIABLES = `A step sets a variable for those below it by printing a line such as \${setValue(rows=3)}.`;

/** @type {Notation} */
const PLAIN = { show: String, read: (text) => text };

/** @type {Notation} */
export const NUMBER = {
  show: String,
  read: (text) => (/^-?\d+$/.test(text) ? Number(text) : text),
};

/** @type {Notation} */
export const NAMES = {
  show: (names) => [names].flat().join(", "),
  read: (text) => text.split(/\s*,\s*/).filter(Boolean),
};

/** @type {Notation} */
export const NUMBER_OR_NAMES = {
  show: NAMES.show,
  read: (text, field) => (/^\d+$/.test(text) ? Number(text) : NAMES.read(text, field)),
};

/**
 * Text, or JSON if it starts in this way.
 * @param {RegExp} start
 * @returns {Notation}
 */
export function textOrJson(start) {
  return {
    show: (value) => (typeof value === "string" ? value : JSON.stringify(value)),
    read(text, field) {
      try {
        return start.test(text) ? parseJson(text) : text;
      } catch {
        throw new Refusal({
          field,
          error: "This starts like JSON, but is not. Check its quotes and brackets.",
        });
      }
    },
  };
}

/**
 * An empty one reads as null, which gives the field its default.
 * @param {string} label
 * @param {{ example?: string, help?: Content, rows?: number, required?: boolean, notation?: Notation }} [options]
 * @returns {InputMaker}
 */
export function text(label, { example, help, rows, required, notation = PLAIN } = {}) {
  return (name, value) => {
    const properties = {
      name,
      required,
      placeholder: example,
      autocomplete: "off",
      spellcheck: "false",
    };
    const input = rows ? h("textarea.mono", { ...properties, rows }) : h("input", properties);
    input.value = value === null || value === undefined ? "" : notation.show(value);
    const shown = input.value;
    function read() {
      if (input.value === shown) return value; // A notation may not give back exactly what it was given.
      return input.value.trim() ? notation.read(input.value.trim(), name) : null;
    }
    return { element: labelled(label, input, help), read };
  };
}

/**
 * @param {string} label
 * @param {Record<string, string>} choices
 * @param {(text: string) => unknown} [convert]
 * @returns {InputMaker}
 */
export function oneOf(label, choices, convert = String) {
  return (name, value) => {
    const withValue =
      value && !Object.hasOwn(choices, value) ? { ...choices, [value]: value } : choices;
    const input = select(withValue, value, { name });
    return { element: labelled(label, input), read: () => convert(input.value) || null };
  };
}

/**
 * A condition, which the daemon checks as it is typed.
 * @type {InputMaker}
 */
export function condition(name, value) {
  const verdict = h("div", { "aria-live": "polite" });
  const input = text("Condition", {
    example: "rows > 0, or else",
    help: [verdict, SETTING_VARIABLES],
  })(name, value);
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
