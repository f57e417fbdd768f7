// The pieces that views are laid out with.

import { h } from "./dom.js";
import { stateName } from "./words.js";

/** @param {string} path */
export function go(path) {
  location.hash = `#/${path}`;
}

/** @param {string} path @param {Content[]} content */
export const link = (path, ...content) => h("a", { href: `#/${path}` }, content);

/** @param {string} path @param {string} text */
export const linkButton = (path, text) => h("a.button", { href: `#/${path}`, key: text }, text);

/** @param {string} state It picks the colour. */
export const badge = (state, text = stateName(state)) => h(`span.badge.${state}`, {}, text);

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, text);

/** @param {string | null} title @param {Content[]} content */
export const card = (title, ...content) =>
  h("section.card", { key: title }, title && h("h2", {}, title), content);

/**
 * Also names the browser's tab.
 * @param {string} title
 * @param {Content} [status]
 * @param {Content[]} actions
 */
export function heading(title, status, ...actions) {
  document.title = `${title} · minutely`;
  return h(
    "div.heading",
    {},
    h("div.title", {}, h("h1", {}, title), status),
    h("div.actions", {}, actions),
  );
}

/**
 * On a narrow screen each row becomes a card, and each cell shows its column's name.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string | number} keyOf What tells one item from another.
 * @param {Record<string, (item: Item) => Content>} columns What each column shows of an item.
 */
export function table(items, keyOf, columns) {
  const names = Object.keys(columns);
  const head = names.map((name) => h("th", { scope: "col" }, name));
  const rows = items.map((item) => {
    const cells = names.map((name) =>
      h("td", { "data-label": name }, h("div", {}, columns[name](item))),
    );
    return h("tr", { key: keyOf(item) }, cells);
  });
  // Other filters make another list, which need not wait for the mouse to leave the old one.
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, head)),
    h("tbody", { key: location.hash }, rows),
  );
}

/**
 * Named values, without the empty ones.
 * @param {Record<string, Content>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  const pairs = given.map(([name, value]) =>
    h("div", { key: name }, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl.facts", {}, pairs);
}

/** @param {Fields} job */
export function ownerNotice({ source }) {
  if (!source) return null;
  const advice = "Change it there, or the file's next load may undo your change.";
  return h("p.notice", {}, `The file “${source}” owns this job. ${advice}`);
}
