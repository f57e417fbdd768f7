// From the picker's choices to a cron expression, and back. The daemon has the last word on what one means.

/**
 * A choice that the kind does not use is kept for when the kind changes again. An empty set means all.
 * @typedef {object} Choices
 * @property {string} kind
 * @property {string} step
 * @property {string} minute
 * @property {string} hour
 * @property {string} date
 * @property {string[]} hours
 * @property {string[]} days
 * @property {string[]} weekdays From 1 for Monday to 7 for Sunday.
 */

export const STEPS = ["1", "2", "5", "10", "15", "20", "30"];
const MACROS = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);
const WEEKDAY_NAMES = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/** @param {number} first @param {number} last */
export const range = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, index) => String(first + index));

/**
 * Null for the kind "custom".
 * @param {Choices} choices
 */
export function writeCron({ kind, step, minute, hour, date, hours, days, weekdays }) {
  /** @type {Record<string, string>} */
  const expressions = {
    minutes: `${step === "1" ? "*" : `*/${step}`} ${writeSet(hours)} * * ${writeSet(weekdays)}`,
    hourly: `${minute} ${writeSet(hours)} * * ${writeSet(weekdays)}`,
    daily: `${minute} ${hour} * * *`,
    weekly: `${minute} ${hour} * * ${writeSet(weekdays)}`,
    monthly: `${minute} ${hour} ${writeSet(days)} * *`,
    once: `@at ${date}T${clockOf(hour, minute)}`,
    manual: "@manual",
    follows: "",
  };
  return expressions[kind] ?? null;
}

/** @param {string} hour @param {string} minute */
export const clockOf = (hour, minute) => `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;

/**
 * The choices that an expression makes. Even a custom one may give a time.
 * @returns {Partial<Choices>}
 */
export function readCron(/** @type {string} */ text) {
  if (text === "") return { kind: "follows" };
  if (text === "@manual") return { kind: "manual" };
  const once = /^@at (?<date>[\d-]{10})T(?<hour>\d\d):(?<minute>\d\d)/.exec(text);
  if (once) return { kind: "once", ...once.groups };
  const fields = (MACROS.get(text.toLowerCase()) ?? text).split(/\s+/);
  if (fields.length === 5) return readFields(fields);
  const [, minute, hour] = fields; // Seconds come first.
  return { ...(fields.length > 5 && readFields([minute, hour, "*", "*", "*"])), kind: "custom" };
}

/** @param {string[]} fields @returns {Partial<Choices>} */
function readFields([minute, hour, day, month, weekday]) {
  const step = STEPS.find((each) => minute === `*/${each}` || (minute === "*" && each === "1"));
  const hasMinute = /^[0-5]?\d$/.test(minute);
  const hours = readSet(hour, range(0, 23));
  const days = readSet(day, [...range(1, 31), "L"]);
  const weekdays = readWeekdays(weekday);
  const hasTime = hasMinute && hours?.length === 1;
  const time = { ...(hasMinute && { minute }), ...(hours?.length === 1 && { hour: hours[0] }) };

  if (!hours || !days || !weekdays || month !== "*") return { kind: "custom", ...time };
  if (days.length)
    return { kind: hasTime && !weekdays.length ? "monthly" : "custom", ...time, days };
  if (hasTime) return { kind: weekdays.length ? "weekly" : "daily", ...time, weekdays };
  if (hasMinute) return { kind: "hourly", minute, hours, weekdays };
  return step ? { kind: "minutes", step, hours, weekdays } : { kind: "custom" };
}

/** @param {string} field */
function readWeekdays(field) {
  const numbered = field
    .toUpperCase()
    .replace(/[A-Z]{3}/g, (name) => String(WEEKDAY_NAMES.indexOf(name)));
  return readSet(numbered, range(0, 7))?.map((day) => (day === "0" ? "7" : day));
}

/**
 * "1-3,5" gives 1, 2, 3 and 5. Null for what ticks cannot say.
 * @param {string} field
 * @param {string[]} allowed
 */
function readSet(field, allowed) {
  if (field === "*") return [];
  const members = [];
  for (const part of field.split(",")) {
    const ends = part.split("-").map((end) => allowed.indexOf(end.replace(/^0(?=\d)/, "")));
    const [first, last = first] = ends;
    if (ends.length > 2 || first < 0 || last < first) return null;
    members.push(...allowed.slice(first, last + 1));
  }
  return members;
}

/**
 * 1, 2, 3 and 5 give "1-3,5".
 * @param {string[]} members In rising order.
 */
function writeSet(members) {
  /** @type {string[][]} */
  const stretches = [];
  for (const member of members) {
    const last = stretches.at(-1);
    if (last && Number(member) === Number(last.at(-1)) + 1) last.push(member);
    else stretches.push([member]);
  }
  const parts = stretches.map((each) =>
    each.length > 2 ? `${each[0]}-${each.at(-1)}` : each.join(","),
  );
  return parts.join(",") || "*";
}
