// What went wrong, in the form's words. They are chosen by code and field, never by reading the
// daemon's sentence. That sentence is shown where only the daemon can name the cause: in a
// schedule and its dates, a jitter, a condition, a call, a receiver or an account, and in the
// state of a run.

/** @type {Record<string, string>} */
const BY_CODE = {
  unreachable: "The daemon cannot be reached.",
  unanswered:
    "No answer came, so this may have been done all the same. Check before you repeat it.",
  unanswered_with_key: "No answer came, so this may have been done. It is safe to try again.",
  unavailable: "The daemon cannot use its database or its disk just now.",
  internal: "The daemon had an internal error. Its log says more.",
  unauthorized: "You are not signed in.",
  forbidden: "Your token does not allow this.",
  not_found: "It does not exist, or has been deleted.",
  too_large: "That is more than the daemon takes in one call.",
  cycle: "That would make jobs follow one another in a circle.",
  too_frequent: "That would fire more than once a minute.",
  never_fires: "No such date is still to come.",
};

/**
 * For these codes, the field says more.
 * @type {Record<string, Record<string, string>>}
 */
const BY_CODE_AND_FIELD = {
  conflict: {
    name: "That name is taken. Choose another.",
    revision: "Someone else has changed this job.",
  },
  invalid: {
    name: "A name has up to 128 characters, all printable, no “/”, and not only digits or dots.",
    project: "A project's name has up to 128 characters, all printable.",
    group: "A group's name has up to 128 characters, all printable.",
    nodes: "Give up to 100 nodes or labels, each of up to 128 characters.",
    exec: "Give a command, of up to 100 kB.",
    env: "A variable's name has no “=”, and its value has up to 100 kB.",
    after: "A job that it follows does not exist, or the flow would have over 2000 jobs.",
    on: "“Runs if they” must be “Succeeded”, unless the job has no schedule and follows one flow.",
    note: "A note has up to 100 kB.",
    cwd: "A working folder is a path, such as /srv/app.",
    shell: "A shell is a program and its flags, such as bash -o pipefail.",
    ping: "A ping URL starts with http:// or https://, and names a host.",
    timeout: "A timeout is over 0 and up to 366 days. Leave it empty for none (a call: 5m).",
    retry_delay: "The wait before a retry is up to 366 days, such as 10s or 1h30m.",
    output_limit: "An output limit is from 1kB to 1GB, such as 20MB.",
    shards: "Shards is a number from 1 to 1000, or as many names with commas between them.",
    retries: "Retries is a whole number from 0 to 100.",
    priority: "Priority is a whole number from -1000 to 1000.",
    timezone: "There is no such time zone. Try a large city, such as Berlin.",
  },
};
const UNCERTAIN_CODES = ["unanswered", "unanswered_with_key", "unavailable", "internal"];

/**
 * A place in a request's array means nothing to the user, who is told the job's name instead.
 * @param {string} sentence
 * @param {number} [item]
 */
function withoutPlace(sentence, item) {
  return item === undefined ? sentence : sentence.replace(`item ${item + 1}: `, "");
}

export class Refusal extends Error {
  /**
   * `error` is shown only where no code can say it, such as which part of a schedule is wrong.
   * @param {{ code?: string, field?: string, item?: number, error?: string }} details
   */
  constructor({ code = "", field, item, error = "" }) {
    const ownWords = BY_CODE_AND_FIELD[code]?.[field ?? ""] ?? BY_CODE[code];
    super(ownWords ?? withoutPlace(error, item));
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

/**
 * After these, the daemon may have done what was asked all the same.
 * @param {unknown} error
 */
export function isUncertain(error) {
  return UNCERTAIN_CODES.some((code) => isRefusal(error, code));
}

/**
 * A refusal is the user's to read. Anything else is a fault of the page, and is logged too.
 * @param {unknown} error
 */
export function messageOf(error) {
  if (error instanceof Refusal) return error.message;
  reportError(error);
  return `The page had an error: ${error}`;
}
