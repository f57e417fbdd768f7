// Jobs, states and times as text.

export const FAILED_STATES = ["failed", "timed_out", "lost"];
export const END_STATES = ["succeeded", ...FAILED_STATES, "cancelled", "skipped"];
export const ACTIVE_STATES = ["running", "queued", "waiting"];
export const STATES = [...END_STATES, ...ACTIVE_STATES];
/** What the daemon knows about a job. All the other fields of its answer are settings. */
export const STATUS_FIELDS = [
  "id",
  "revision",
  "next",
  "zone",
  "description",
  "source",
  "failing",
  "recent",
  "last",
];
export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {Intl.DateTimeFormatOptions} */
const DATE = { day: "numeric", month: "short", year: "numeric" };
/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const local = new Intl.DateTimeFormat(undefined, {
  ...DATE,
  ...CLOCK,
  second: "2-digit",
  timeZoneName: "short",
});
const wall = new Intl.DateTimeFormat(undefined, {
  ...DATE,
  ...CLOCK,
  weekday: "short",
  timeZone: "UTC",
});
const relative = new Intl.RelativeTimeFormat("en");
// biome-ignore lint/suspicious/noControlCharactersInRegex: A terminal's colour codes start so.
const COLOUR_CODE = /\x1b\[[\d;]*[mK]/g;

/** @param {string} state */
export const stateName = (state) => state.replace("_", " ");

/** @param {Fields} job */
export const titleOf = (job) => job.name ?? `job ${job.id}`;

/**
 * The title of the job behind a run or a flow.
 * @param {{ job: number, name: string | null }} run
 */
export const jobOf = (run) => run.name ?? `job ${run.job}`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {Job} job */
export function taskOf(job) {
  if (job.http) return `${job.http.method} ${job.http.url}`;
  return typeof job.exec === "string" ? job.exec : JSON.stringify(job.exec);
}

/** @param {Job} job */
export function scheduleOf(job) {
  const schedule = job.description ?? job.cron ?? "";
  if (!job.after.length) return schedule;
  const parents = job.after
    .map((parent) => (typeof parent === "number" ? `job ${parent}` : parent))
    .join(", ");
  return schedule ? `${schedule}, after ${parents}` : `After ${parents}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/**
 * How long it took, or has taken so far.
 * @param {Attempt} attempt
 */
export function secondsOf({ started, ended }) {
  if (!started) return 0;
  const end = ended ? Date.parse(ended) : Date.now();
  return Math.max(0, end - Date.parse(started)) / 1000;
}

/** @param {Attempt} attempt */
export const tookOf = (attempt) => (attempt.started ? duration(secondsOf(attempt)) : "–");

/**
 * In the browser's zone, which it names.
 * @param {string | number | null} time
 */
export function localTime(time) {
  const date = new Date(time ?? Number.NaN);
  return Number.isNaN(date.getTime()) ? "–" : local.format(date);
}

/**
 * As the clocks of a job's zone show it. The daemon writes a job's times in that zone.
 * @param {string} iso
 */
export const wallTime = (iso) => wall.format(new Date(`${iso.slice(0, 19)}Z`));

/** @param {string} iso */
export function fromNow(iso) {
  const seconds = (Date.parse(iso) - Date.now()) / 1000;
  const units = /** @type {const} */ ([
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ]);
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 1.5 * size) ?? ["second", 1];
  return relative.format(Math.round(seconds / size), unit);
}

/**
 * Rounded, as in "12.3 MB".
 * @param {number} bytes
 */
export function size(bytes) {
  if (bytes < 1e3) return counted(bytes, "byte");
  if (bytes < 1e6) return `${Number((bytes / 1e3).toFixed(1))} kB`;
  if (bytes < 1e9) return `${Number((bytes / 1e6).toFixed(1))} MB`;
  return `${Number((bytes / 1e9).toFixed(1))} GB`;
}

/** @param {string} output */
export function withoutColours(output) {
  return output.replace(COLOUR_CODE, "");
}
