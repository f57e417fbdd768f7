// Nodes and groups: where work runs, and how much of it at once.

import { call, get, queryOf } from "../api.js";
import { button, labelled } from "../controls.js";
import { confirmFirst, dialog } from "../dialog.js";
import { h, render } from "../dom.js";
import { Refusal } from "../errors.js";
import { badge, card, empty, heading, link, table } from "../parts.js";
import { may } from "../session.js";

const HIGHEST_LIMIT = 1_000_000;

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @returns {Promise<[Server[], Group[], Stats]>} */
  const load = () => Promise.all([get("nodes"), get("groups"), get("stats")]);

  page.follow(load, ([nodes, groups, stats]) => {
    const none = empty("A group limits how many of its jobs run at once. There is none yet.");
    const create =
      may("admin") &&
      h(
        "div.actions.end",
        {},
        button("New group", () => editGroup()),
      );
    render(
      page.root,
      heading("Nodes", link("runs?state=queued", `${stats.states.queued} queued in all`)),
      card(null, nodesTable(nodes)),
      card("Groups", groups.length ? groupsTable(groups) : none, create),
    );
  });
}

/** @param {number} count @param {Query} filters */
const runsLink = (count, filters) => link(`runs${queryOf(filters)}`, count);

/** @param {Server[]} nodes */
function nodesTable(nodes) {
  return table(nodes, (node) => node.name, {
    Node: (node) => [
      h("strong", {}, node.name),
      node.leader && h("span.tag", {}, "leader"),
      h("div.hint", {}, node.labels.join(", ")),
    ],
    Status: statusOf,
    CPU: (node) => gauge(node.cpu),
    Memory: (node) => gauge(node.memory),
    Running: (node) =>
      node.alive ? [runsLink(node.running, { node: node.name, state: "running" }), ` of ${node.slots}`] : "–",
    Queued: (node) => runsLink(node.queued, { node: node.name, state: "queued" }),
    "": (node) => may("admin") && h("div.actions.quiet", {}, nodeButtons(node)),
  });
}

/** @param {Server} node */
function statusOf(node) {
  if (!node.alive) return badge("failed", "down");
  if (node.draining) return badge("queued", "draining");
  if (!node.enabled) return badge("skipped", "disabled");
  return node.overloaded ? badge("timed_out", "overloaded") : badge("succeeded", "up");
}

/** @param {number | null} percent */
function gauge(percent) {
  if (percent === null) return "–";
  return h("span.gauge", {}, h("span", {}, h("i", { style: { width: `${percent}%` } })), `${Math.round(percent)}%`);
}

/** @param {Server} node */
function nodeButtons({ name, enabled, alive }) {
  const path = `nodes/${encodeURIComponent(name)}`;
  const remove = () => call("DELETE", path);
  const forget = () => confirmFirst(`Forget ${name}?`, "It leaves this list until it starts again.", "Forget", remove);
  return [
    button("Disable", () => call("PATCH", path, { enabled: false }), { label: `Disable ${name}`, enabled }),
    button("Enable", () => call("PATCH", path, { enabled: true }), { label: `Enable ${name}`, enabled: !enabled }),
    button("Forget", forget, { label: `Forget ${name}`, enabled: !alive }),
  ];
}

/** @param {Group[]} groups */
function groupsTable(groups) {
  return table(groups, (group) => group.name, {
    Group: (group) => h("strong", {}, group.name),
    Running: (group) => [runsLink(group.running, { group: group.name, state: "running" }), ` of ${group.limit}`],
    Queued: (group) => runsLink(group.queued, { group: group.name, state: "queued" }),
    "": (group) => may("admin") && h("div.actions.quiet", {}, groupButtons(group)),
  });
}

/** @param {string} name */
const pathOf = (name) => `groups/${encodeURIComponent(name)}`;

/** @param {Group} group */
function groupButtons(group) {
  const forget = () => call("DELETE", pathOf(group.name));
  const consequence = "Jobs that still name it will run one at a time.";
  const remove = () => confirmFirst(`Remove the group ${group.name}?`, consequence, "Remove", forget);
  return [
    button("Set limit", () => editGroup(group), { label: `Set limit of ${group.name}` }),
    button("Remove", remove, { label: `Remove ${group.name}` }),
  ];
}

/** @param {Group} [group] */
function editGroup(group) {
  const name = h("input", {
    name: "name",
    required: true,
    pattern: ".*\\S.*",
    value: group?.name,
    readonly: Boolean(group),
  });
  const range = { type: "number", min: 0, max: HIGHEST_LIMIT };
  const limit = h("input", { name: "limit", required: true, ...range, value: group?.limit ?? 1 });
  async function submit() {
    const wanted = group?.name ?? name.value.trim();
    /** @type {Group[]} */
    const others = group ? [] : await get("groups");
    if (others.some((other) => other.name === wanted)) throw new Refusal({ code: "conflict", field: "name" });
    await call("PUT", pathOf(wanted), { limit: Number(limit.value) });
  }
  const fields = h("div.fields", {}, labelled("Name", name), labelled("Runs at once", limit));
  return dialog({ title: group ? `Limit of ${group.name}` : "New group", action: "Save", submit }, fields);
}
