// From the picker's choices to a cron expression, and back. The daemon has the last word on what
// an expression means.

/**
 * A choice that the kind does not use is kept for when the kind changes again. An empty set means
 * all.
 * @typedef {object} Choices
 * @property {string} kind
 * @property {string} step
 * @property {string} delay In minutes.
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
const ONE_OFF = /^@at (?<time>\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)(?<offset>Z|[+-]\d\d:\d\d)?$/;

/** @param {number} first @param {number} last */
export function range(first, last) {
  return Array.from({ length: last - first + 1 }, (_, index) => String(first + index));
}

/** @param {string} hour @param {string} minute */
export function clockOf(hour, minute) {
  return `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
}

/**
 * The expression for these choices. It is empty while a week or a month lacks its days, and null
 * for the kind "custom".
 * @param {Choices} choices
 */
export function writeCron({ kind, step, delay, minute, hour, date, hours, days, weekdays }) {
  const minutes = step === "1" ? "*" : `*/${step}`;
  /** @type {Record<string, string>} */
  const expressions = {
    minutes: `${minutes} ${writeSet(hours)} * * ${writeSet(weekdays)}`,
    hourly: `${minute} ${writeSet(hours)} * * ${writeSet(weekdays)}`,
    daily: `${minute} ${hour} * * *`,
    weekdays: `${minute} ${hour} * * 1-5`,
    weekly: weekdays.length ? `${minute} ${hour} * * ${writeSet(weekdays)}` : "",
    monthly: days.length ? `${minute} ${hour} ${writeSet(days)} * *` : "",
    once: `@at ${date}T${clockOf(hour, minute)}`,
    soon: `@in ${delay}m`,
    manual: "@manual",
    follows: "",
  };
  return expressions[kind] ?? null;
}

/**
 * The choices that an expression makes. Even a custom one may give a time.
 * @param {string} text
 * @param {string} zone The job's zone, or "" if it is not known.
 * @returns {Partial<Choices>}
 */
export function readCron(text, zone) {
  if (text === "") return { kind: "follows" };
  if (text === "@manual") return { kind: "manual" };
  const soon = /^@in (?<delay>\d+)m$/.exec(text);
  if (soon) return { kind: "soon", ...soon.groups };
  const once = ONE_OFF.exec(text)?.groups;
  if (once) return readOneOff(once.time, once.offset, zone);
  const fields = (MACROS.get(text.toLowerCase()) ?? text).split(/\s+/);
  if (fields.length === 5) return readFields(fields);
  if (fields.length < 5) return { kind: "custom" };
  const [_second, minute, hour] = fields;
  return { ...readTime(minute, hour), kind: "custom" };
}

/**
 * The picker writes a time without an offset, which is then in the job's zone. So it must also
 * show the time as the clocks of that zone do.
 * @param {string} time
 * @param {string | undefined} offset
 * @param {string} zone
 * @returns {Partial<Choices>}
 */
function readOneOff(time, offset, zone) {
  const wallTime = offset ? inZone(time + offset, zone) : time;
  if (!wallTime) return { kind: "custom" };
  const [date, hour, minute] = wallTime.split(/[T :]/);
  return { kind: "once", date, hour, minute };
}

/**
 * Null if the zone is not known, or the time is none.
 * @param {string} time
 * @param {string} timeZone
 */
function inZone(time, timeZone) {
  try {
    // Sweden writes dates and times as ISO 8601 does.
    const format = new Intl.DateTimeFormat("sv", {
      timeZone,
      dateStyle: "short",
      timeStyle: "short",
    });
    return format.format(new Date(time));
  } catch {
    return null;
  }
}

/** @param {string[]} fields @returns {Partial<Choices>} */
function readFields([minute, hour, day, month, weekday]) {
  const time = readTime(minute, hour);
  const hours = readSet(hour, range(0, 23));
  const days = readSet(day, [...range(1, 31), "L"]);
  const weekdays = readWeekdays(weekday);
  const custom = { kind: "custom", ...time };
  if (!hours || !days || !weekdays || month !== "*") return custom;
  if (time.minute && time.hour) return { ...time, ...readDays(days, weekdays) };
  if (days.length) return custom;
  if (time.minute) return { kind: "hourly", minute, hours, weekdays };
  const step = minute === "*" ? "1" : STEPS.find((each) => minute === `*/${each}`);
  return step ? { kind: "minutes", step, hours, weekdays } : { kind: "custom" };
}

/**
 * The minute and the hour, each only if it is a single one.
 * @param {string} minute
 * @param {string} hour
 */
function readTime(minute, hour) {
  /** @type {Partial<Choices>} */
  const time = {};
  if (/^[0-5]?\d$/.test(minute)) time.minute = minute;
  const hours = readSet(hour, range(0, 23));
  if (hours?.length === 1) time.hour = hours[0];
  return time;
}

/**
 * The kind of a schedule that has one time of day.
 * @param {string[]} days
 * @param {string[]} weekdays
 * @returns {Partial<Choices>}
 */
function readDays(days, weekdays) {
  if (days.length) return { kind: weekdays.length ? "custom" : "monthly", days };
  if (!weekdays.length) return { kind: "daily", weekdays };
  return { kind: writeSet(weekdays) === "1-5" ? "weekdays" : "weekly", weekdays };
}

/** @param {string} field */
function readWeekdays(field) {
  /** @param {string} name */
  const numberOf = (name) => String(WEEKDAY_NAMES.indexOf(name));
  const numbered = field.toUpperCase().replace(/[A-Z]{3}/g, numberOf);
  return readSet(numbered, range(0, 7))?.map((day) => (day === "0" ? "7" : day));
}

/**
 * "1-3,5" gives 1, 2, 3 and 5. It gives null for what ticks cannot say.
 * @param {string} field
 * @param {string[]} allowed
 */
function readSet(field, allowed) {
  if (field === "*") return [];
  const members = [];
  for (const part of field.split(",")) {
    const withoutLeadingZeros = part.replace(/\b0(?=\d)/g, "");
    const ends = withoutLeadingZeros.split("-").map((end) => allowed.indexOf(end));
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
  return stretches.map(writeStretch).join(",") || "*";
}

/** @param {string[]} stretch */
function writeStretch(stretch) {
  return stretch.length > 2 ? `${stretch[0]}-${stretch.at(-1)}` : stretch.join(",");
}
