// Nodes and groups.

import { call, get, queryOf } from "./api.js";
import { h, modal, render } from "./dom.js";
import { action, card, empty, heading, link, table } from "./parts.js";

const gauge = (value) => (value == null ? "–" : h("span.gauge", {}, h("span", {}, h("i", { style: { width: `${value}%` } })), `${Math.round(value)}%`));

function statusOf(node) {
  const [state, text] = !node.alive ? ["failed", "down"] : node.draining ? ["queued", "draining"]
    : !node.enabled ? ["skipped", "disabled"] : node.overloaded ? ["timed_out", "overloaded"] : ["succeeded", "up"];
  return h(`span.badge.${state}`, {}, text);
}

function nodeRow(node) {
  const path = `nodes/${encodeURIComponent(node.name)}`, verb = node.enabled ? "Disable" : "Enable";
  return [
    [h("strong", {}, node.name), node.leader && h("span.tag", {}, "leader"), node.labels.length > 0 && h("span.hint.clip", {}, node.labels.join(", "))],
    statusOf(node),
    gauge(node.cpu),
    gauge(node.memory),
    node.alive ? `${node.running} of ${node.slots}` : "–",
    node.queued,
    h("div.actions.quiet", {},
      action(verb, () => call("PATCH", path, { enabled: !node.enabled }), { label: `${verb} ${node.name}`, key: path }),
      !node.alive && action("Forget", () => call("DELETE", path), { label: `Forget ${node.name}` })),
  ];
}

function editGroup(group = {}) {
  const name = h("input", { required: true, value: group.name, readonly: Boolean(group.name) });
  const limit = h("input", { required: true, type: "number", min: 0, value: group.limit ?? 1 });
  const submit = () => call("PUT", `groups/${encodeURIComponent(name.value)}`, { limit: Number(limit.value) });
  return modal({ title: "Limit a group", action: "Save", submit }, h("div.fields", {}, h("label", {}, "Name", name), h("label", {}, "Runs at once", limit)));
}

const groupRow = (group) => [
  h("strong", {}, group.name),
  `${group.running} of ${group.limit}`,
  link(`runs${queryOf({ state: "queued", group: group.name })}`, `${group.queued} queued`),
  h("div.actions.quiet", {}, action("Set limit", () => editGroup(group), { label: `Set limit of ${group.name}`, key: group.name })),
];

export function nodesView(page) {
  async function load() {
    const [nodes, groups, stats] = await Promise.all([get("nodes"), get("groups"), get("stats")]);
    return { nodes, groups, queued: stats.states.queued };
  }
  page.follow(load, ({ nodes, groups, queued }) => render(
    page.root,
    heading("Nodes", link("runs?state=queued", `${queued} queued in all`)),
    card(null, table(["Node", "Status", "CPU", "Memory", "Running", "Queued", ""], nodes.map(nodeRow))),
    card(
      h("span.titled", {}, "Groups", action("New group", () => editGroup())),
      groups.length ? table(["Group", "Running", "Queue", ""], groups.map(groupRow)) : empty("A group limits how many of its jobs run at once. There is none yet."),
    ),
  ));
}
