// The form for one job.

import { Refusal } from "./api.js";
import { h, modal } from "./dom.js";
import { commandOf, select, titleOf } from "./parts.js";
import { picker } from "./picker.js";

const list = (text, separator) => text.split(separator).map((item) => item.trim()).filter(Boolean);
const names = { show: (value) => value.join(", "), read: (text) => list(text, ",") };
const number = { type: "number", read: Number };

// How each field is shown and read. A field that was not touched is sent back exactly as it came.
const FIELDS = {
  name: { label: "Name", hint: "nightly-backup" },
  project: { label: "Project" },
  exec: { label: "Command", rows: 2, required: true, hint: "pg_dump shop > /backup/shop.sql", show: (exec) => commandOf({ exec }), read: readCommand },
  after: { label: "Follows", hint: "Names of jobs", ...names },
  on: { label: "Runs if they", options: { success: "Succeeded", failure: "Failed", always: "Ended, either way" } },
  when: { label: "Condition", hint: "rows > 0, or else" },
  timeout: { label: "Timeout", hint: "None; or 90s, 1h30m" },
  retries: { label: "Retries", hint: "0", ...number },
  retry_delay: { label: "First retry after", hint: "10s" },
  overlap: { label: "If the last run is going", options: { skip: "Skip", wait: "Wait for it", replace: "Replace it", allow: "Run as well" } },
  catchup: { label: "After downtime", options: { once: "Run once", none: "Do not run", all: "Run all that were missed" } },
  jitter: { label: "Jitter", hint: "0s" },
  cwd: { label: "Working folder" },
  shell: { label: "Shell", hint: "/bin/sh" },
  group: { label: "Group" },
  priority: { label: "Priority", hint: "0", ...number },
  shards: { label: "Shards", hint: "1; or eu, us", show: (value) => [value].flat().join(", "), read: (text) => (/^\d+$/.test(text) ? Number(text) : list(text, ",")) },
  nodes: { label: "Nodes or labels", hint: "Any", ...names },
  failover: { label: "If its node dies", options: { false: "The run is lost", true: "Start it elsewhere" }, read: (text) => text === "true" },
  env: { label: "Environment (*** keeps a value)", rows: 2, hint: "NAME=value", show: (env) => Object.entries(env).map((pair) => pair.join("=")).join("\n"), read: readEnvironment },
  notify: { label: "Alerts go to (*** keeps a URL)", rows: 2, hint: "One URL on each line", show: (urls) => urls.join("\n"), read: (text) => list(text, "\n") },
};

function readCommand(text) {
  if (!text.startsWith('["')) return text;
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal({ error: 'A list of arguments is JSON, such as ["ls", "-l"].', field: "exec" });
  }
}

function readEnvironment(text) {
  const pairs = list(text, "\n").map((line) => /^([^=]+)=(.*)$/.exec(line)?.slice(1));
  if (pairs.includes(undefined)) throw new Refusal({ error: "Write each line as NAME=value.", field: "env" });
  return Object.fromEntries(pairs);
}

function field(name, job) {
  const { label, hint, rows, options, type, required, show = String } = FIELDS[name];
  const value = job[name] == null ? "" : show(job[name]);
  const properties = { name, required, placeholder: hint, autocomplete: "off", spellcheck: "false" };
  const input = options ? select(options, value, { name })
    : rows ? h("textarea.mono", { ...properties, rows }, value)
    : h("input", { ...properties, type, value });
  input.dataset.initial = input.value;
  return h("label", {}, label, input);
}

// Resolves with what `save` returns, or null. In a workflow the graph says what follows what.
export function editJob(job, save, { isInWorkflow = false } = {}) {
  const row = (...fields) => h("div.fields", {}, fields.map((name) => field(name, job)));
  const cron = job.cron === undefined ? "0 9 * * *" : job.cron ?? "";
  const steps = isInWorkflow ? row("on", "when") : row("after", "on", "when");
  const content = h(
    "div.stack",
    {},
    row("name", "project"),
    row("exec"),
    picker(cron, job.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone),
    isInWorkflow && steps,
    h("details", {}, h("summary", {}, "More settings"), h("div.stack", {}, !isInWorkflow && steps,
      row("timeout", "retries", "retry_delay"), row("overlap", "catchup", "jitter"), row("cwd", "shell"), row("env"), row("notify"),
      row("group", "priority"), row("shards", "nodes", "failover"))),
  );

  function submit(form) {
    const edited = { ...job, cron: form.elements.cron.value.trim() || null, timezone: form.elements.timezone.value.trim() || null };
    for (const [name, { read = String }] of Object.entries(FIELDS)) {
      const input = form.elements[name];
      if (input && input.value !== input.dataset.initial) edited[name] = input.value.trim() ? read(input.value.trim()) : null;
    }
    return save(edited);
  }

  function showBesideField(error) {
    content.querySelectorAll(".fields + .beside").forEach((old) => old.remove());
    const input = error.field && content.closest("form").elements.namedItem(error.field);
    if (!input) return false;
    const isInPreview = content.querySelector(".preview").textContent === error.message;
    if (!isInPreview) input.closest(".fields").after(h("p.problem.beside", { role: "alert" }, error.message));
    input.closest("details")?.setAttribute("open", "");
    input.focus();
    return true;
  }

  const title = job.exec ? `Edit ${titleOf(job)}` : "New job";
  return modal({ title, action: isInWorkflow ? "Done" : "Save", submit, onError: showBesideField }, content);
}
