// Filters and pages for lists. All that they choose is in the address.

import { button, select } from "./controls.js";
import { h } from "./dom.js";
import { linkButton } from "./parts.js";
import { localTime, stateName } from "./words.js";

/** @import { Page } from "./page.js" */

const PAGE_SIZE = 50;
/** Asking for one more than is shown tells whether there is a next page. */
export const LIMIT = PAGE_SIZE + 1;

/** @template Item @param {Item[]} items */
export const onePage = (items) => items.slice(0, PAGE_SIZE);

/** @param {Page} page @param {string} label */
export function searchBox(page, label) {
  const oninput = (/** @type {Fields} */ event) => page.filter({ search: event.target.value });
  return h("input", {
    type: "search",
    value: page.query.search,
    placeholder: label,
    "aria-label": label,
    oninput,
  });
}

/**
 * @param {Page} page
 * @param {string} name
 * @param {string} label
 * @param {Record<string, string>} choices
 */
export function choice(page, name, label, choices) {
  const chosen = page.query[name] ?? "";
  const onchange = (/** @type {Fields} */ event) => page.filter({ [name]: event.target.value });
  const withChosen = Object.hasOwn(choices, chosen) ? choices : { ...choices, [chosen]: chosen };
  return select(withChosen, chosen, { key: name, "aria-label": label, onchange });
}

/** @param {Page} page @param {string[]} states */
export function stateChoice(page, states) {
  const names = Object.fromEntries(states.map((state) => [state, stateName(state)]));
  return choice(page, "state", "State", { "": "All states", ...names });
}

/**
 * The filters that a link has set, each as a button that takes it away.
 * @param {Page} page
 * @param {{ job: number, name: string | null }[]} [items] The list, which knows the job's name.
 */
export function linkedFilters(page, items = []) {
  const { job, flow, project, no_project, group, node, date, since, until } = page.query;
  const jobName = items.find((item) => String(item.job) === job)?.name;
  const texts = {
    job: job && `job ${jobName ?? job}`,
    flow: flow && `flow ${flow}`,
    project: project && `project ${project}`,
    no_project: no_project && "no project",
    group: group && `group ${group}`,
    node: node && `node ${node}`,
    date: date && `date ${date}`,
    since: since && `ended from ${localTime(since)}`,
    until: until && `ended before ${localTime(until)}`,
  };
  return Object.entries(texts).map(([name, text]) => {
    const remove = () => page.filter({ [name]: null });
    return (
      text && button(`${text} ×`, remove, { kind: "chip", label: `Remove the filter: ${text}` })
    );
  });
}

/**
 * For a list that is paged by position. A page that has lost all its items gives way to the first.
 * @param {Page} page
 * @param {unknown[]} items
 */
export function offsetPager(page, items) {
  const offset = Number(page.query.offset ?? 0);
  if (offset > 0 && !items.length) page.filter({ offset: null });
  const previous = offset > 0 && page.path({ offset: Math.max(offset - PAGE_SIZE, 0) });
  const next = items.length > PAGE_SIZE && page.path({ offset: offset + PAGE_SIZE });
  const range = items.length > 0 && `${offset + 1} to ${offset + onePage(items).length}`;
  return pager(range, { Previous: previous, Next: next });
}

/**
 * For a list that grows at its head.
 * @param {Page} page
 * @param {{ id: number }[]} items
 */
export function agePager(page, items, size = PAGE_SIZE) {
  const newest = Boolean(page.query.before) && page.path({ before: null });
  const older = items.length > size && page.path({ before: items[size - 1].id });
  return pager(null, { Newest: newest, Older: older });
}

/** @param {Content} note @param {Record<string, string | false>} paths */
function pager(note, paths) {
  if (!Object.values(paths).some(Boolean)) return null;
  const links = Object.entries(paths).map(([text, path]) =>
    path ? linkButton(path, text) : h("span.button", { "aria-disabled": "true" }, text),
  );
  return h("div.actions.end", {}, h("span.hint", {}, note), links);
}
