// The inputs for what a job does: it runs a command, or it calls a URL.

import { labelled, select } from "../controls.js";
import { h, render } from "../dom.js";
import { COMMAND_ONLY_DEFAULTS } from "../fields.js";
import { labelOf } from "../labels.js";
import { isSame } from "./changes.js";
import { Section } from "./section.js";

const KINDS = { exec: "Run a command", http: "Call a URL" };
const COMMAND_FIELDS = ["exec", ...Object.keys(COMMAND_ONLY_DEFAULTS)];
const WITHOUT_COMMAND = Object.fromEntries(COMMAND_FIELDS.map((field) => [field, null]));

/** Only the inputs of the chosen kind are shown, checked and read. */
export class Task {
  #job;
  #kind;
  #command;
  #call;
  #callFields;
  #commandFields;
  #warning = h("div", { "aria-live": "polite" });

  /** @param {Fields} job */
  constructor(job) {
    this.#job = job;
    this.#kind = select(KINDS, job.http ? "http" : "exec");
    this.#command = new Section(job);
    this.#call = new Section(job, shownCall(job.http));
    this.#commandFields = h("fieldset.stack", {}, this.#command.row("exec"));
    this.#callFields = h(
      "fieldset.stack",
      { name: "http" },
      this.#call.row("url", "method"),
      this.#call.row("body"),
      this.#call.row("headers"),
    );
    /** The part that belongs under "More settings". */
    this.settings = h(
      "fieldset.stack",
      {},
      this.#command.row("cwd", "shell", "user"),
      this.#command.row("env"),
    );
    const kindField = labelled("Task", this.#kind);
    this.element = [kindField, this.#warning, this.#commandFields, this.#callFields];
    this.#kind.addEventListener("change", () => this.#showKind());
    this.#showKind();
  }

  /** @returns {Fields} */
  edits() {
    if (this.#kind.value === "exec") return { ...this.#command.edits(), http: null };
    const call = { ...shownCall(this.#job.http), ...this.#call.edits() };
    const http = { ...call, method: call.method || usualMethod(call.body) };
    return this.#job.exec ? { ...WITHOUT_COMMAND, http } : { http };
  }

  /** Says which settings a change of kind would delete, or gives null if there are none. */
  loss() {
    const isCall = this.#kind.value === "http";
    const lost = isCall ? commandSettingsOf(this.#job) : callSettingsOf(this.#job);
    if (!lost.length) return null;
    const list = new Intl.ListFormat("en-GB").format(lost);
    return `A ${isCall ? "call" : "command"} has no use for ${list}, which saving deletes.`;
  }

  #showKind() {
    const isCall = this.#kind.value === "http";
    showOnlyIf(isCall, this.#callFields);
    showOnlyIf(!isCall, this.#commandFields);
    showOnlyIf(!isCall, this.settings);
    const loss = this.loss();
    render(this.#warning, loss && h("p.notice.queued", {}, loss));
    this.#warning.hidden = !loss;
  }
}

/** @param {boolean} isShown @param {HTMLFieldSetElement} fields */
function showOnlyIf(isShown, fields) {
  fields.hidden = !isShown;
  fields.disabled = !isShown;
}

/** @param {unknown} body */
function usualMethod(body) {
  return body === null || body === undefined ? "GET" : "POST";
}

/**
 * The usual method shows as no choice, so that it follows a change of the body.
 * @param {Fields | null} [http]
 * @returns {Fields}
 */
function shownCall(http) {
  const isUsual = http?.method === usualMethod(http?.body);
  return { ...http, method: isUsual ? "" : http?.method };
}

/** @param {Fields} job */
function commandSettingsOf(job) {
  const settings = Object.keys(job.env ?? {}).map((name) => `the variable ${name}`);
  for (const [field, usual] of Object.entries(COMMAND_ONLY_DEFAULTS)) {
    const isSet = !isSame(job[field] ?? usual, usual);
    if (isSet && field !== "env") settings.push(`the setting “${labelOf(field)}”`);
  }
  return settings;
}

/** @param {Fields} job */
function callSettingsOf({ http }) {
  const settings = Object.keys(http?.headers ?? {}).map((name) => `the header ${name}`);
  if (http?.body !== null && http?.body !== undefined) settings.push("the body");
  return settings;
}
