// The small pieces that the views share.

import { h, toast } from "./dom.js";

export const STATES = ["succeeded", "failed", "timed_out", "lost", "cancelled", "skipped", "running", "queued", "waiting"];
export const words = (state) => state.replace("_", " ");
export const titleOf = (job) => job.name ?? `job ${job.id}`;
export const jobOf = (run) => run.name ?? `job ${run.job}`;
export const commandOf = (job) => (typeof job.exec === "string" ? job.exec : JSON.stringify(job.exec));
export const badge = (state) => h(`span.badge.${state}`, {}, words(state));
export const link = (path, ...content) => h("a", { href: `#/${path}` }, content);
export const linkButton = (path, text) => h("a.button", { href: `#/${path}` }, text);
export const go = (path) => (location.hash = `#/${path}`);
export const card = (title, ...content) => h("section.card", {}, title && h("h2", {}, title), content);
export const empty = (text) => h("p.empty", {}, text);

export function heading(title, extra, ...actions) {
  document.title = `${title} · minutely`;
  return h("div.heading", {}, h("h1", {}, title), extra, h("div.actions", {}, actions));
}

export function scheduleOf(job) {
  const after = job.after.length ? `after ${job.after.map((each) => (Number.isInteger(each) ? `job ${each}` : each)).join(", ")}` : "";
  return [job.description ?? job.cron, after].filter(Boolean).join(", ").replace(/^a/, "A");
}

// A button whose work may be refused. Afterwards the view is brought up to date.
export function action(text, work, { kind = "plain", label, key } = {}) {
  let isBusy = false;
  async function onclick() {
    if (isBusy) return;
    isBusy = true;
    try {
      await work();
    } catch (error) {
      toast(error.message, true);
    }
    isBusy = false;
    dispatchEvent(new Event("refresh"));
  }
  return h(`button.${kind}`, { type: "button", onclick, "aria-label": label, "data-key": key }, text);
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export const secondsOf = (run) => Math.max(0, ((run.ended ? Date.parse(run.ended) : Date.now()) - Date.parse(run.started)) / 1000);
export const tookOf = (run) => (run.started && run.ended ? duration(secondsOf(run)) : "–");

const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const relative = new Intl.RelativeTimeFormat("en");
export const timeOf = (iso) => (iso ? absolute.format(new Date(iso)) : "–");

function fromNow(iso) {
  const seconds = (Date.parse(iso) - Date.now()) / 1000;
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= 1.5 * size) ?? [1, "second"];
  return relative.format(Math.round(seconds / size), unit);
}

export const moment = (iso) => (iso ? h("time", { datetime: iso, title: timeOf(iso) }, fromNow(iso)) : "–");
setInterval(() => document.querySelectorAll("time").forEach((time) => (time.textContent = fromNow(time.dateTime))), 1000);

// On a narrow screen each row becomes a card, and each cell shows its column's name.
export function table(columns, rows) {
  const head = h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, index) => h("td", { "data-label": columns[index] }, h("div", {}, cell)))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

export const facts = (pairs) =>
  h("dl.facts", {}, Object.entries(pairs).map(([name, value]) => value != null && h("div", {}, h("dt", {}, name), h("dd", {}, value))));

export function strip(states) {
  const label = `Recent results, oldest first: ${states.map(words).join(", ") || "none"}`;
  return h("span.strip", { role: "img", "aria-label": label, title: label }, states.map((state) => h(`i.${state}`)));
}

export function select(options, value, properties) {
  const entries = Array.isArray(options) ? options.map((each) => [each, each]) : Object.entries(options);
  return h("select", properties, entries.map(([key, text]) => h("option", { value: key, selected: `${key}` === `${value}` }, text)));
}

export function runsTable(runs) {
  if (!runs.length) return empty("No runs.");
  const row = (run) => [
    link(`runs/${run.id}`, `Run ${run.id}`),
    link(`jobs/${run.job}`, jobOf(run)),
    badge(run.state),
    timeOf(run.due),
    tookOf(run),
    h("span.hint", {}, run.reason ?? "–"),
  ];
  return table(["Run", "Job", "State", "Due", "Took", "Reason"], runs.map(row));
}
