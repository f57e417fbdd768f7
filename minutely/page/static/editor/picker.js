// The schedule picker. Its choices write the expression, and a typed expression sets its choices.

import { get } from "../api.js";
import { labelled, select } from "../controls.js";
import { h, render } from "../dom.js";
import { messageOf } from "../errors.js";
import { wallTime } from "../words.js";
import { clockOf, range, readCron, STEPS, writeCron } from "./cron.js";
import { zoneInput } from "./zone.js";

/** @import { Choices } from "./cron.js" */

const KINDS = {
  minutes: "Every few minutes",
  hourly: "Every hour, or some hours",
  daily: "Every day",
  weekly: "Every week",
  monthly: "Every month",
  once: "Once",
  manual: "Only when asked",
  follows: "When the jobs that it follows end",
  custom: "Custom expression",
};
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

export class Picker {
  #kind = select(KINDS, "daily");
  #step = select(Object.fromEntries(STEPS.map((step) => [step, step])), "5");
  #minute = h("input", { type: "number", min: 0, max: 59, required: true, value: 0 });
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
  #typed = "";
  #isMondayAGuess = false;

  /**
   * Each part, and the kinds that use it.
   * @type {[HTMLFieldSetElement, string[]][]}
   */
  #parts = [
    [part("Minutes between runs", this.#step), ["minutes"]],
    [part("At minute", this.#minute), ["hourly"]],
    [part("On", this.#date), ["once"]],
    [part("At", this.#time), ["daily", "weekly", "monthly", "once"]],
    [this.#hours.element, ["minutes", "hourly"]],
    [this.#weekdays.element, ["minutes", "hourly", "weekly"]],
    [this.#days.element, ["monthly"]],
  ];

  /** @param {string} cron @param {string} zone */
  constructor(cron, zone) {
    this.#zone = zoneInput(zone);
    this.#zone.input.addEventListener("input", () => this.#update());
    this.#expression.value = cron;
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

  #onTyped() {
    this.#typed = this.#expression.value;
    this.#isMondayAGuess = false;
    this.#show(readCron(this.#expression.value.trim()));
    this.#update();
  }

  /** @param {EventTarget | null} changed */
  #onChosen(changed) {
    const kind = this.#kind.value;
    // The minute is one choice with two inputs, so each passes a valid value to the other.
    if (changed === this.#minute && this.#minute.validity.valid)
      this.#show({ minute: this.#minute.value });
    if (changed === this.#time && this.#time.value) this.#minute.value = this.#clock().minute;
    if (changed === this.#kind) this.#guessDays(kind);
    if (changed instanceof Node && this.#weekdays.element.contains(changed))
      this.#isMondayAGuess = false;
    const expression = writeCron({
      kind,
      ...this.#clock(),
      ...(kind === "hourly" && { minute: this.#minute.value }),
      step: this.#step.value,
      date: this.#date.value,
      hours: this.#hours.read(),
      days: this.#days.read(),
      weekdays: this.#weekdays.read(),
    });
    const wasCustom = readCron(this.#typed.trim()).kind === "custom";
    this.#expression.value = expression ?? (wasCustom ? this.#typed : this.#expression.value);
    this.#update();
  }

  /** A week or a month needs a day. A guess is taken back, so that passing over "Every week" chooses nothing. */
  #guessDays(/** @type {string} */ kind) {
    if (this.#isMondayAGuess) this.#weekdays.show([]);
    this.#isMondayAGuess = kind === "weekly" && !this.#weekdays.read().length;
    if (this.#isMondayAGuess) this.#weekdays.show(["1"]);
    if (kind === "monthly" && !this.#days.read().length) this.#days.show(["1"]);
  }

  #clock() {
    const [hour, minute] = (this.#time.value || "09:00").split(":").map(Number).map(String);
    return { hour, minute };
  }

  /**
   * Sets the inputs of these choices, and leaves the others.
   * @param {Partial<Choices>} choices
   */
  #show({ kind, step, minute, hour, date, hours, days, weekdays }) {
    const clock = this.#clock();
    this.#time.value = clockOf(hour ?? clock.hour, minute ?? clock.minute);
    if (kind) this.#kind.value = kind;
    if (step) this.#step.value = step;
    if (minute) this.#minute.value = minute;
    if (date) this.#date.value = date;
    if (hours) this.#hours.show(hours);
    if (days) this.#days.show(days);
    if (weekdays) this.#weekdays.show(weekdays);
  }

  async #update() {
    const kind = this.#kind.value;
    for (const [element, kinds] of this.#parts) {
      element.hidden = !kinds.includes(kind);
      element.disabled = element.hidden; // Or a bad value in it would stop the form, unseen.
    }
    this.#weekdays.require(kind === "weekly");
    this.#days.require(kind === "monthly");
    const question = this.read();
    this.#latestQuestion = question;
    const preview = await previewOf(question);
    if (question === this.#latestQuestion) render(this.#preview, preview);
  }
}

/** @param {{ cron: string | null, timezone: string | null }} question */
async function previewOf(question) {
  if (!question.cron)
    return h("strong", {}, "It has no time of its own, and needs a job to follow.");
  try {
    /** @type {{ description: string | null, next: string[] }} */
    const { description, next } = await get("schedule", { ...question, count: 5 });
    const times = next.map((iso) =>
      h("li", {}, `${wallTime(iso)} (UTC${iso.slice(19).replace("+00:00", "")})`),
    );
    const hasPassed = question.cron.startsWith("@at") && !next.length;
    return [h("strong", {}, description), h("ol", {}, times), hasPassed && "That time has passed."];
  } catch (error) {
    return h("p.problem", {}, messageOf(error));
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
  return new Date(Date.now() + 86_400_000).toLocaleDateString("sv"); // Swedish dates are those of ISO.
}
