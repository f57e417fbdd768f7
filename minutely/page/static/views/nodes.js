// Nodes and groups: where work runs, how much of it at once, and what is queued.

import { call, get, queryOf } from "../api.js";
import { button, labelled } from "../controls.js";
import { confirmFirst, dialog } from "../dialog.js";
import { h, render } from "../dom.js";
import { Refusal } from "../errors.js";
import { badge, card, empty, heading, link, linkButton, table } from "../parts.js";
import { may } from "../session.js";
import { runsTable } from "../tables.js";
import { counted } from "../words.js";

const HIGHEST_LIMIT = 1_000_000;
const QUEUED_RUNS_SHOWN = 10;

/** @param {import("../page.js").Page} page */
export function show(page) {
  /** @returns {Promise<[Server[], NamedGroup[], Stats, Run[]]>} */
  function load() {
    const queued = get("runs", { state: "queued", limit: QUEUED_RUNS_SHOWN });
    return Promise.all([get("nodes"), get("groups"), get("stats"), queued]);
  }

  page.follow(load, ([nodes, groups, stats, queued]) => {
    const count = stats.states.queued;
    render(
      page.root,
      heading("Nodes", link("runs?state=queued", `${count} queued in all`)),
      card(null, nodesTable(nodes)),
      groupsCard(groups),
      queued.length > 0 && queueCard(queued, count),
    );
  });
}

/** @param {Run[]} newest @param {number} count */
function queueCard(newest, count) {
  const all = h("div.actions.end", {}, linkButton("runs?state=queued", "All queued runs"));
  return card("What is queued, and why", runsTable(newest), count > newest.length && all);
}

/** @param {number} count @param {Query} filters */
function runsLink(count, filters) {
  return link(`runs${queryOf(filters)}`, count);
}

/** @param {Server[]} nodes */
function nodesTable(nodes) {
  return table(nodes, (node) => node.name, {
    Node: nameOf,
    Status: statusOf,
    CPU: (node) => gauge(node.cpu),
    Memory: (node) => gauge(node.memory),
    Running: slotsOf,
    Queued: (node) => runsLink(node.queued, { node: node.name, state: "queued" }),
    "": (node) => may("admin") && h("div.actions.quiet", {}, nodeButtons(node)),
  });
}

/** @param {Server} node */
function nameOf({ name, leader, labels }) {
  const tag = leader && h("span.tag", {}, "leader");
  return [h("strong", {}, name), tag, h("div.hint", {}, labels.join(", "))];
}

/** @param {Server} node */
function statusOf(node) {
  if (!node.alive) return badge("failed", "down");
  if (node.draining) return badge("queued", "draining");
  if (!node.enabled) return badge("skipped", "disabled");
  if (node.overloaded) return badge("timed_out", "overloaded");
  return badge("succeeded", "up");
}

/** @param {Server} node */
function slotsOf({ name, alive, running, slots }) {
  if (!alive) return "–";
  return [runsLink(running, { node: name, state: "running" }), ` of ${slots}`];
}

/** @param {number | null} percent */
function gauge(percent) {
  if (percent === null) return "–";
  const filled = h("i", { style: { width: `${percent}%` } });
  return h("span.gauge", {}, h("span", {}, filled), `${Math.round(percent)}%`);
}

/** @param {Server} node */
function nodeButtons({ name, enabled, alive }) {
  const path = `nodes/${encodeURIComponent(name)}`;
  const enable = () => call("PATCH", path, { enabled: true });
  const disable = () => call("PATCH", path, { enabled: false });
  function forget() {
    const consequence = "The node leaves this list until it starts again.";
    return confirmFirst(`Forget ${name}?`, consequence, "Forget", () => call("DELETE", path));
  }
  return [
    button("Disable", disable, { label: `Disable ${name}`, enabled }),
    button("Enable", enable, { label: `Enable ${name}`, enabled: !enabled }),
    button("Forget", forget, { label: `Forget ${name}`, enabled: !alive }),
  ];
}

/** @param {NamedGroup[]} groups */
function groupsCard(groups) {
  const none = empty("A group limits how many of its jobs run at once. There is none yet.");
  const create = button("New group", () => editGroup());
  return card(
    "Groups",
    groups.length > 0 ? groupsTable(groups) : none,
    may("admin") && h("div.actions.end", {}, create),
  );
}

/** @param {NamedGroup[]} groups */
function groupsTable(groups) {
  return table(groups, (group) => group.name, {
    Group: (group) => h("strong", {}, group.name),
    "Named by": (group) => counted(group.jobs, "job"),
    Running: limitOf,
    Queued: (group) => runsLink(group.queued, { group: group.name, state: "queued" }),
    "": (group) => may("admin") && h("div.actions.quiet", {}, groupButtons(group)),
  });
}

/** @param {NamedGroup} group */
function limitOf({ name, running, limit, has_limit }) {
  const note = !has_limit && h("div.hint", {}, "No limit is set, so one runs at a time.");
  return [runsLink(running, { group: name, state: "running" }), ` of ${limit}`, note];
}

/** @param {string} name */
function pathOf(name) {
  return `groups/${encodeURIComponent(name)}`;
}

/** @param {NamedGroup} group */
function groupButtons(group) {
  const { name } = group;
  function forget() {
    const consequence = "Jobs that still name the group will run one at a time.";
    const submit = () => call("DELETE", pathOf(name));
    return confirmFirst(`Forget the limit of ${name}?`, consequence, "Forget", submit);
  }
  return [
    button("Set limit", () => editGroup(group), { label: `Set limit of ${name}` }),
    button("Forget limit", forget, { label: `Forget limit of ${name}`, enabled: group.has_limit }),
  ];
}

/** Sets the limit of a group, or of a new one. @param {Group} [group] */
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
    if (!group) await refuseIfLimited(wanted);
    await call("PUT", pathOf(wanted), { limit: Number(limit.value) });
  }
  const title = group ? `Limit of ${group.name}` : "New group";
  const fields = h("div.fields", {}, labelled("Name", name), labelled("Runs at once", limit));
  return dialog({ title, action: "Save", submit }, fields);
}

/** A new group must not overwrite the limit of another. @param {string} name */
async function refuseIfLimited(name) {
  /** @type {NamedGroup[]} */
  const groups = await get("groups");
  if (groups.some((group) => group.name === name && group.has_limit)) {
    throw new Refusal({ code: "conflict", field: "name" });
  }
}
