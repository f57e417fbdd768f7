// The form for one job.

import { labelled, select } from "../controls.js";
import { dialog } from "../dialog.js";
import { h } from "../dom.js";
import { Refusal } from "../errors.js";
import { ownerNotice } from "../parts.js";
import { LOCAL_ZONE, titleOf } from "../words.js";
import { isSame } from "./changes.js";
import { condition, NAMES, NUMBER, NUMBER_OR_NAMES, oneOf, text, textOrJson } from "./inputs.js";
import { periodAmong } from "./period.js";
import { Picker } from "./picker.js";
import { namedSecrets, receivers, secret } from "./secrets.js";

/** @import { InputMaker } from "./inputs.js" */

const METHODS = {
  "": "GET, or POST with a body",
  GET: "GET",
  POST: "POST",
  PUT: "PUT",
  PATCH: "PATCH",
  DELETE: "DELETE",
};
const OVERLAPS = { skip: "Skip", wait: "Wait for it", replace: "Replace it", allow: "Run as well" };
const FAILOVERS = { false: "The run is lost", true: "Start it elsewhere" };

/** @type {Record<string, InputMaker>} */
const INPUTS = {
  name: text("Name", { example: "nightly-backup" }),
  project: text("Project"),
  note: text("Note", { rows: 2, example: "What it is for, and what to do when it fails" }),
  exec: text("Command", {
    rows: 2,
    required: true,
    example: "pg_dump shop > shop.sql",
    notation: textOrJson(/^\["/),
  }),
  cwd: text("Working folder"),
  shell: text("Shell", { example: "/bin/sh" }),
  user: text("Run as user", { example: "The daemon's" }),
  env: namedSecrets("Environment", "variable"),
  url: text("URL", { required: true, example: "http://app:8000/tasks/nightly" }),
  method: oneOf("Method", METHODS),
  headers: namedSecrets("Headers", "header"),
  body: text("Body", {
    rows: 2,
    example: "Text, or JSON",
    notation: textOrJson(/^(\{\s*"|\[\s*[{"\d])/),
  }),
  after: text("Follows", { example: "Names of jobs", notation: NAMES }),
  on: oneOf("Runs if they", {
    success: "Succeeded",
    failure: "Failed",
    always: "Ended, either way",
  }),
  when: condition,
  timeout: text("Timeout", { example: "90s, or 1h30m", notation: NUMBER }),
  retries: text("Retries", { example: "0", notation: NUMBER }),
  retry_delay: text("First retry after", { example: "10s", notation: NUMBER }),
  overlap: oneOf("If the last run is going", OVERLAPS),
  catchup: oneOf("After downtime", {
    once: "Run once",
    none: "Do not run",
    all: "Run all that were missed",
  }),
  jitter: text("Jitter", { example: "0s", notation: NUMBER }),
  notify: receivers,
  ping: secret("Ping URL", "Called at each start and end, as healthchecks.io expects."),
  group: text("Group"),
  priority: text("Priority", { example: "0", notation: NUMBER }),
  shards: text("Shards", { example: "1, or eu, us", notation: NUMBER_OR_NAMES }),
  nodes: text("Nodes or labels", {
    example: "Any",
    help: "!NAME keeps it off one.",
    notation: NAMES,
  }),
  failover: oneOf("If its node dies", FAILOVERS, (choice) => choice === "true"),
};

/** The inputs for some fields of one object. */
class Section {
  /** @type {{ name: string, read: () => unknown, initial: unknown }[]} */
  #inputs = [];

  /** @param {Fields} values */
  constructor(values) {
    this.values = values;
  }

  /** @param {string[]} names */
  row(...names) {
    const elements = names.map((name) => {
      const { element, read } = INPUTS[name](name, this.values[name]);
      this.#inputs.push({ name, read, initial: read() });
      return element;
    });
    return h("div.fields", {}, elements);
  }

  /** Only the fields that were touched. */
  edits() {
    const touched = this.#inputs.filter(({ read, initial }) => !isSame(read(), initial));
    return Object.fromEntries(touched.map(({ name, read }) => [name, read()]));
  }
}

/**
 * Shows the form, and says whether it was saved.
 * @param {Fields} job
 * @param {(edited: Fields) => unknown} save Gets the whole job. What was not touched is exactly as it came.
 * @param {{ isStep?: boolean, extra?: Content }} [options] For a step, the drawing says what it follows.
 */
export function editJob(job, save, { isStep = false, extra } = {}) {
  const isNew = !job.exec && !job.http;
  const common = new Section(job);
  const task = taskInputs(job);
  const picker = isNew
    ? new Picker(isStep ? "" : "0 9 * * *", LOCAL_ZONE)
    : new Picker(job.cron ?? "", job.timezone ?? "");
  const rules = [isStep ? common.row("on") : common.row("after", "on"), common.row("when")];
  const more = [
    !isStep && rules,
    common.row("note"),
    task.settings,
    common.row("timeout", "retries", "retry_delay"),
    common.row("overlap", "catchup", "jitter"),
    common.row("notify"),
    common.row("ping"),
    common.row("group", "priority"),
    common.row("shards", "nodes", "failover"),
  ];
  function submit() {
    /** @type {Fields} */
    const edited = { ...job, ...common.edits(), ...task.edits(), ...picker.read() };
    if (!isStep && !edited.cron && !edited.after?.length) {
      throw new Refusal({
        field: "cron",
        error: "Choose a schedule, or name a job under Follows.",
      });
    }
    const followsOthers = !isStep && job.period && !isSame(job.after, edited.after);
    return save(
      followsOthers ? { ...edited, period: periodAmong(job.period, edited.after ?? []) } : edited,
    );
  }
  return dialog(
    { title: isNew ? "New job" : `Edit ${titleOf(job)}`, action: isStep ? "Done" : "Save", submit },
    ownerNotice(job),
    common.row("name", "project"),
    task.element,
    isStep && rules,
    picker.element,
    h("details", {}, h("summary", {}, "More settings"), h("div.stack", {}, more)),
    extra,
  );
}

/** @param {unknown} body */
const usualMethod = (body) => (body === null || body === undefined ? "GET" : "POST");

/** What the job does: a command or an HTTP call. Only the chosen kind is shown, checked and read. */
function taskInputs(/** @type {Fields} */ job) {
  const command = new Section(job);
  const method = job.http?.method === usualMethod(job.http?.body) ? "" : job.http?.method;
  const call = new Section({ ...job.http, method });
  const kind = select({ exec: "Run a command", http: "Call a URL" }, job.http ? "http" : "exec");
  const commandFields = h("fieldset.stack", {}, command.row("exec"));
  const settings = h("fieldset.stack", {}, command.row("cwd", "shell", "user"), command.row("env"));
  const callRows = [call.row("url", "method"), call.row("body"), call.row("headers")];
  const callFields = h("fieldset.stack", { name: "http" }, callRows);

  function showKind() {
    for (const fields of [commandFields, settings, callFields]) {
      fields.hidden = (fields === callFields) !== (kind.value === "http");
      fields.disabled = fields.hidden;
    }
  }

  function edits() {
    if (kind.value === "exec") return { ...command.edits(), http: null };
    const withoutCommand = job.exec
      ? { exec: null, cwd: null, shell: null, user: null, env: null }
      : {};
    const http = { ...call.values, ...call.edits() };
    return { ...withoutCommand, http: { ...http, method: http.method || usualMethod(http.body) } };
  }

  kind.addEventListener("change", showKind);
  showKind();
  return { element: [labelled("Task", kind), commandFields, callFields], settings, edits };
}
