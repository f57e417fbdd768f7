// The schedule picker. Its choices write the expression; the daemon's validator has the last word.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { select } from "./parts.js";

const REPEATS = {
  minutes: "Every few minutes", hourly: "Every hour", daily: "Every day", weekly: "Every week", monthly: "Every month",
  manual: "Only when asked", follows: "When the jobs that it follows end", custom: "Custom expression",
};
const STEPS = [1, 2, 5, 10, 15, 20, 30];
const WEEKDAYS = { 1: "Monday", 2: "Tuesday", 3: "Wednesday", 4: "Thursday", 5: "Friday", 6: "Saturday", 0: "Sunday" };
const DAYS = { ...Object.fromEntries(Array.from({ length: 28 }, (_, index) => [index + 1, index + 1])), L: "Last" };
const PATTERNS = {
  minutes: new RegExp(`^\\*(/(?<step>${STEPS.join("|")}))? \\* \\* \\* \\*$`),
  hourly: /^(?<minute>\d+) \* \* \* \*$/,
  daily: /^(?<minute>\d+) (?<hour>\d+) \* \* \*$/,
  weekly: /^(?<minute>\d+) (?<hour>\d+) \* \* (?<weekday>[0-6])$/,
  monthly: /^(?<minute>\d+) (?<hour>\d+) (?<day>L|[1-9]|1\d|2[0-8]) \* \*$/,
  manual: /^@manual$/,
  follows: /^$/,
  custom: /^/,
};

export function picker(cron, zone) {
  const expression = h("input.mono", { name: "cron", value: cron, autocomplete: "off", spellcheck: "false", "aria-describedby": "preview" });
  const timezone = h("input", { name: "timezone", value: zone, list: "zones", placeholder: "The daemon's", autocomplete: "off" });
  const zones = h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })));
  const preview = h("div.preview", { id: "preview", "aria-live": "polite" });
  const repeat = select(REPEATS), step = select(STEPS), weekday = select(WEEKDAYS), day = select(DAYS);
  const minute = h("input", { type: "number", min: 0, max: 59 }), time = h("input", { type: "time" });
  const details = [
    [h("label", {}, "Minutes between runs", step), ["minutes"]],
    [h("label", {}, "At minute", minute), ["hourly"]],
    [h("label", {}, "On", weekday), ["weekly"]],
    [h("label", {}, "On day", day), ["monthly"]],
    [h("label", {}, "At", time), ["daily", "weekly", "monthly"]],
  ];

  function readExpression() {
    const text = expression.value.trim();
    repeat.value = Object.keys(PATTERNS).find((name) => PATTERNS[name].test(text));
    const found = PATTERNS[repeat.value].exec(text).groups ?? {};
    [step.value, minute.value, weekday.value, day.value] = [found.step ?? 1, found.minute ?? 0, found.weekday ?? 1, found.day ?? 1];
    time.value = [found.hour ?? "9", found.minute ?? "0"].map((part) => part.padStart(2, "0")).join(":");
    update();
  }

  function writeExpression() {
    const at = (time.value || "09:00").split(":").map(Number).reverse().join(" ");
    expression.value = {
      minutes: `${step.value === "1" ? "*" : `*/${step.value}`} * * * *`,
      hourly: `${minute.value || 0} * * * *`,
      daily: `${at} * * *`,
      weekly: `${at} * * ${weekday.value}`,
      monthly: `${at} ${day.value} * *`,
      manual: "@manual",
      follows: "",
    }[repeat.value] ?? expression.value;
    update();
  }

  let latest;
  async function update() {
    for (const [label, repeats] of details) label.hidden = !repeats.includes(repeat.value);
    const question = (latest = { cron: expression.value.trim(), timezone: timezone.value.trim(), count: 5 });
    const follows = { next: [], description: "It has no time of its own, and needs a job to follow." };
    const answer = question.cron ? await get("schedule", question).catch((error) => error) : follows;
    if (question !== latest) return;
    expression.ariaInvalid = answer.field === "cron";
    timezone.ariaInvalid = answer.field === "timezone";
    if (answer instanceof Error) return render(preview, h("p.problem", {}, answer.message));
    render(preview, h("strong", {}, answer.description ?? "The next times"), h("ol", {}, answer.next.map((iso) => h("li", {}, wallTime(iso)))));
  }

  expression.addEventListener("input", readExpression);
  timezone.addEventListener("input", update);
  readExpression();
  return [
    h("div.fields", { oninput: writeExpression }, h("label", {}, "Repeat", repeat), details.map(([label]) => label)),
    h("div.fields", {}, h("label", {}, "Cron expression", expression), h("label", {}, "Time zone", timezone), zones),
    preview,
  ];
}

// As the job's own zone reads it, not the browser's.
function wallTime(iso) {
  const date = new Date(`${iso.slice(0, 10)}T00:00Z`).toLocaleDateString(undefined, { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });
  return `${iso.slice(11, 19).replace(/:00$/, "")} · ${date} · UTC${iso.slice(19).replace("+00:00", "")}`;
}
