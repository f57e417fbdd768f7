// The schedule picker. Its choices write the expression, and a typed expression sets its choices.

import { labelled, select } from "../controls.js";
import { h, render } from "../dom.js";
import { clockOf, range, readCron, STEPS, writeCron } from "./cron.js";
import { previewOf } from "./preview.js";
import { zoneInput } from "./zone.js";

/** @import { Choices } from "./cron.js" */

const KINDS = {
  minutes: "Every few minutes",
  hourly: "Every hour, or some hours",
  daily: "Every day",
  weekdays: "Every weekday, Monday to Friday",
  weekly: "Every week",
  monthly: "Every month",
  once: "Once",
  soon: "Once, in some minutes",
  manual: "Only when asked",
  follows: "When the jobs that it follows end",
  custom: "Custom expression",
};
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

export class Picker {
  #kind = select(KINDS, "daily");
  #step = select(Object.fromEntries(STEPS.map((step) => [step, step])), "5");
  #minute = h("input", { type: "number", min: 0, max: 59, required: true, value: 0 });
  #delay = h("input", { type: "number", min: 1, required: true, value: 10 });
  #time = h("input", { type: "time", required: true, value: "09:00" });
  #date = h("input", { type: "date", required: true, value: tomorrow() });
  #hours = ticks("Only in these hours", range(0, 23), (hour) => hour.padStart(2, "0"));
  #days = ticks("On these days of the month", [...range(1, 31), "L"], (day) =>
    day === "L" ? "Last" : day,
  );
  #weekdays = ticks("On these weekdays", range(1, 7), (day) => WEEKDAYS[Number(day) - 1]);
  #expression = h("input.mono", { name: "cron", autocomplete: "off", spellcheck: "false" });
  #preview = h("div.preview", { id: "preview", "aria-live": "polite" });
  #latestQuestion = {};
  #zone;
  #storedZone;
  #readDates;
  /** The last custom expression that was typed. It comes back when its kind is chosen again. */
  #custom = "";

  /**
   * Each part, and the kinds that use it.
   * @type {[HTMLFieldSetElement, string[]][]}
   */
  #parts = [
    [part("Minutes between runs", this.#step), ["minutes"]],
    [part("At minute", this.#minute), ["hourly"]],
    [part("Minutes from now", this.#delay), ["soon"]],
    [part("On", this.#date), ["once"]],
    [part("At", this.#time), ["daily", "weekdays", "weekly", "monthly", "once"]],
    [this.#hours.element, ["minutes", "hourly"]],
    [this.#weekdays.element, ["minutes", "hourly", "weekly"]],
    [this.#days.element, ["monthly"]],
  ];

  /**
   * @param {Fields} job
   * @param {() => Fields} readDates Gives `starts`, `ends` and `except`, which the preview obeys.
   */
  constructor(job, readDates) {
    this.#readDates = readDates;
    this.#storedZone = job.zone ?? "";
    this.#zone = zoneInput(job.timezone ?? "");
    this.#zone.input.addEventListener("input", () => this.#onZoneChanged());
    this.#expression.value = job.cron ?? "";
    this.#expression.addEventListener("input", () => this.#onTyped());
    const oninput = (/** @type {Event} */ event) => this.#onChosen(event.target);
    const parts = this.#parts.map(([element]) => element);
    this.element = [
      h("div.fields", { oninput }, labelled("Repeat", this.#kind), parts),
      h("div.fields", {}, labelled("Cron expression", this.#expression), this.#zone.element),
      this.#preview,
    ];
    this.#onTyped();
  }

  read() {
    return { cron: this.#expression.value.trim() || null, timezone: this.#zone.read() || null };
  }

  /** Shows the inputs of the chosen kind, and the daemon's preview of the schedule. */
  async update() {
    const kind = this.#kind.value;
    for (const [element, kinds] of this.#parts) {
      element.hidden = !kinds.includes(kind);
      // A bad value in a hidden input would stop the form with no word, unless it is disabled.
      element.disabled = element.hidden;
    }
    this.#weekdays.require(kind === "weekly");
    this.#days.require(kind === "monthly");
    const question = { ...this.#readDates(), ...this.read() };
    this.#latestQuestion = question;
    const lacksDays = !question.cron && ["weekly", "monthly"].includes(kind);
    const preview = lacksDays ? h("strong", {}, "Choose the days.") : await previewOf(question);
    if (question === this.#latestQuestion) render(this.#preview, preview);
  }

  #onTyped() {
    const zone = this.#zone.read() || this.#storedZone;
    const choices = readCron(this.#expression.value.trim(), zone);
    this.#custom = choices.kind === "custom" ? this.#expression.value : "";
    this.#show(choices);
    this.update();
  }

  /** A one-off time with an offset is another time of day in another zone. */
  #onZoneChanged() {
    if (this.#expression.value.startsWith("@at")) this.#onTyped();
    else this.update();
  }

  /** @param {EventTarget | null} changed */
  #onChosen(changed) {
    // The minute is one choice with two inputs, so each passes a valid value to the other.
    if (changed === this.#minute && this.#minute.validity.valid) {
      this.#show({ minute: this.#minute.value });
    }
    if (changed === this.#time && this.#time.value) this.#minute.value = this.#clock().minute;
    const expression = writeCron(this.#choices());
    if (expression !== null) this.#expression.value = expression;
    else if (this.#custom) this.#expression.value = this.#custom;
    this.update();
  }

  /** @returns {Choices} */
  #choices() {
    const kind = this.#kind.value;
    const clock = this.#clock();
    return {
      kind,
      hour: clock.hour,
      minute: kind === "hourly" ? this.#minute.value : clock.minute,
      step: this.#step.value,
      delay: this.#delay.value,
      date: this.#date.value,
      hours: this.#hours.read(),
      days: this.#days.read(),
      weekdays: this.#weekdays.read(),
    };
  }

  #clock() {
    const [hour, minute] = (this.#time.value || "09:00").split(":").map(Number).map(String);
    return { hour, minute };
  }

  /**
   * Sets the inputs of these choices, and leaves the others.
   * @param {Partial<Choices>} choices
   */
  #show({ kind, step, delay, minute, hour, date, hours, days, weekdays }) {
    const clock = this.#clock();
    this.#time.value = clockOf(hour ?? clock.hour, minute ?? clock.minute);
    if (kind) this.#kind.value = kind;
    if (step) this.#step.value = step;
    if (delay) this.#delay.value = delay;
    if (minute) this.#minute.value = minute;
    if (date) this.#date.value = date;
    if (hours) this.#hours.show(hours);
    if (days) this.#days.show(days);
    if (weekdays) this.#weekdays.show(weekdays);
  }
}

/** @param {string} label @param {HTMLElement} input */
function part(label, input) {
  return h("fieldset.field", {}, labelled(label, input));
}

/**
 * A set, as boxes to tick.
 * @param {string} title
 * @param {string[]} values
 * @param {(value: string) => string} nameOf
 */
function ticks(title, values, nameOf) {
  const boxes = values.map((value) => h("input", { type: "checkbox", value }));
  const labels = boxes.map((box) => h("label", {}, box, nameOf(box.value)));
  const read = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return {
    element: h("fieldset.ticks", {}, h("legend", {}, title), labels),
    read,
    /** @param {string[]} chosen */
    show(chosen) {
      for (const box of boxes) box.checked = chosen.includes(box.value);
    },
    /** @param {boolean} isRequired */
    require(isRequired) {
      boxes[0].setCustomValidity(isRequired && !read().length ? "Choose at least one." : "");
    },
  };
}

function tomorrow() {
  // Sweden writes dates as ISO 8601 does.
  return new Date(Date.now() + 86_400_000).toLocaleDateString("sv");
}
