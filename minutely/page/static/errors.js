// What went wrong, in the form's words. They are chosen by code and field, never by reading the daemon's sentence.
// That sentence is shown where only the daemon can name the cause: in a schedule, a jitter, a condition,
// a call, a receiver or an account, and in the state of a run.

/**
 * By "code field", or else by "code".
 * @type {Record<string, string>}
 */
const MESSAGES = {
  unreachable: "The daemon cannot be reached.",
  unanswered:
    "No answer came, so this may have been done all the same. Check before you repeat it.",
  unavailable: "The daemon cannot use its database or its disk just now.",
  internal: "The daemon had an internal error. Its log says more.",
  unauthorized: "You are not signed in.",
  forbidden: "Your token does not allow this.",
  not_found: "It does not exist, or has been deleted.",
  too_large: "That is more than the daemon takes in one call.",
  cycle: "That would make jobs follow one another in a circle.",
  too_frequent: "That would fire more than once a minute.",
  never_fires: "No such date is still to come.",
  "conflict name": "That name is taken. Choose another.",
  "conflict revision": "Someone else has changed this job.",
  "invalid name":
    "A name has up to 128 characters, all printable. It has no “/”, and is not only digits or dots.",
  "invalid project": "A project's name has up to 128 characters, all printable.",
  "invalid group": "A group's name has up to 128 characters, all printable.",
  "invalid nodes": "Give up to 100 nodes or labels, each of up to 128 characters.",
  "invalid exec": "Give a command, of up to 100 kB.",
  "invalid env":
    "A variable's name has no “=”, and its value up to 100 kB. If you rename one, type its value again.",
  "invalid after": "A job that it follows does not exist, or the flow would have over 2000 jobs.",
  "invalid on":
    "“Runs if they” must be “Succeeded”, unless the job has no schedule and follows jobs of one flow.",
  "invalid note": "A note has up to 100 kB.",
  "invalid cwd": "A working folder is a path, such as /srv/app.",
  "invalid shell": "A shell is a program and its flags, such as bash -o pipefail.",
  "invalid ping": "A ping URL starts with http:// or https://, and names a host.",
  "invalid timeout":
    "A timeout is over 0 and up to 366 days, such as 90s. Leave it empty for none (a call: 5 min).",
  "invalid retry_delay": "The wait before a retry is up to 366 days, such as 10s or 1h30m.",
  "invalid shards": "Shards is a number from 1 to 1000, or as many names with commas between them.",
  "invalid retries": "Retries is a whole number from 0 to 100.",
  "invalid priority": "Priority is a whole number from -1000 to 1000.",
  "invalid timezone": "There is no such time zone. Try a large city, such as Berlin.",
};

/**
 * An array's numbers mean nothing to the user, who is told the job's name instead.
 * @param {string} sentence
 * @param {number} [item]
 */
const withoutPlace = (sentence, item) =>
  item === undefined ? sentence : sentence.replace(`item ${item + 1}: `, "");

export class Refusal extends Error {
  /**
   * `error` is shown only where no code can say it, such as which part of a schedule is wrong.
   * @param {{ code?: string, field?: string, item?: number, error?: string }} details
   */
  constructor({ code = "", field, item, error = "" }) {
    super(MESSAGES[`${code} ${field}`] ?? MESSAGES[code] ?? withoutPlace(error, item));
    this.code = code;
    this.field = field;
    this.item = item;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 * @param {string} [field]
 * @returns {error is Refusal}
 */
export function isRefusal(error, code, field) {
  return error instanceof Refusal && error.code === code && (!field || error.field === field);
}

/** After these, the daemon may have done what was asked all the same. */
export function isUncertain(/** @type {unknown} */ error) {
  return ["unanswered", "unavailable", "internal"].some((code) => isRefusal(error, code));
}

/** A refusal is the user's to read. Anything else is a fault of the page, and goes to the console too. */
export function messageOf(/** @type {unknown} */ error) {
  if (error instanceof Refusal) return error.message;
  reportError(error);
  return `The page had an error: ${error}`;
}
