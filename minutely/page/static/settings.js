// All the settings of a job, and the changes that were made to them. Both are read from the
// daemon's answer, so a new field shows with no change here.

import { h } from "./dom.js";
import { isObject } from "./editor/changes.js";
import { labelOf } from "./labels.js";
import { empty, link, table } from "./parts.js";
import { withUnit } from "./units.js";
import { localTime, STATUS_FIELDS } from "./words.js";

/**
 * Each setting with its label, and with the name that it has in the API and the manual.
 * @param {Job} job
 */
export function settingsList(job) {
  const settings = Object.entries(job).filter(([field]) => !STATUS_FIELDS.includes(field));
  const pairs = settings.map(([field, value]) => {
    const name = h("dt", {}, labelOf(field), " ", h("code", {}, field));
    return h("div", { key: field }, name, h("dd", {}, settingOf(field, value)));
  });
  return h("dl.settings", {}, pairs);
}

/** @param {Change[]} changes */
export function changesTable(changes) {
  if (!changes.length) return empty("No change is recorded.");
  return table(changes, (change) => change.id, {
    Time: (change) => localTime(change.time),
    Change: (change) => [actionOf(change), Object.entries(change.fields ?? {}).map(fieldChange)],
    By: (change) => change.by,
  });
}

/** @param {Change} change */
function actionOf({ action, run, text }) {
  if (!run) return text;
  const section = action.startsWith("flow_") ? "flows" : "runs";
  return link(`${section}/${run}`, text);
}

/** @param {[string, { was: unknown, now: unknown }]} entry */
function fieldChange([field, { was, now }]) {
  const before = h("del", {}, settingOf(field, was));
  const after = h("ins", {}, settingOf(field, now));
  return h("div.change", { key: field }, h("code", {}, field), " from ", before, " to ", after);
}

/**
 * @param {string} field
 * @param {unknown} value
 * @returns {Content}
 */
function settingOf(field, value) {
  if (typeof value === "number") return withUnit(field, value);
  // No list of receivers means the daemon's, but an empty list means nobody.
  if (field === "notify" && value === null) return h("span.hint", {}, "the daemon's receivers");
  return valueText(field, value) || h("span.hint", {}, "none");
}

/**
 * An object gets a line for each of its entries. An empty value gives no text.
 * @param {string} field
 * @param {unknown} value
 * @returns {string}
 */
function valueText(field, value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (!isObject(value)) return String(value);
  // In these fields, the brackets and the quotes are part of the meaning.
  if (["exec", "body", "http.body"].includes(field)) return JSON.stringify(value);
  if (Array.isArray(value)) return value.map((item) => valueText("", item)).join(", ");
  const lines = [];
  for (const [name, item] of Object.entries(value)) {
    const text = valueText(name, item);
    if (text) lines.push(`${name}: ${text}`);
  }
  return lines.join("\n");
}
