// The input that each field of a job has, and groups of such inputs.

import { h } from "../dom.js";
import { isSame } from "./changes.js";
import {
  body,
  COMMAND,
  condition,
  NAMES,
  NUMBER,
  NUMBER_OR_NAMES,
  NUMBERS,
  oneOf,
  text,
  WITH_UNIT,
} from "./inputs.js";
import { namedSecrets, receivers, secret } from "./secrets.js";

const METHODS = {
  "": "GET, or POST with a body",
  GET: "GET",
  POST: "POST",
  PUT: "PUT",
  PATCH: "PATCH",
  DELETE: "DELETE",
};
const RESULTS = { success: "Succeeded", failure: "Failed", always: "Ended, either way" };
const OVERLAPS = { skip: "Skip", wait: "Wait for it", replace: "Replace it", allow: "Run as well" };
const CATCHUPS = { once: "Run once", none: "Do not run", all: "Run all that were missed" };
const FAILOVERS = { false: "No: a lost run stays so", true: "Yes: it starts again" };

/** @type {Record<string, import("./inputs.js").InputMaker>} */
const INPUTS = {
  name: text({ example: "nightly-backup" }),
  project: text(),
  note: text({ rows: 2, example: "What it is for, and what to do when it fails" }),
  exec: text({ rows: 2, required: true, example: "pg_dump shop > shop.sql", notation: COMMAND }),
  cwd: text(),
  shell: text({ example: "/bin/sh" }),
  user: text({ example: "The daemon's" }),
  env: namedSecrets("variable"),
  url: text({ required: true, example: "http://app:8000/tasks/nightly" }),
  method: oneOf(METHODS),
  headers: namedSecrets("header"),
  body,
  after: text({ example: "Names of jobs", notation: NAMES }),
  on: oneOf(RESULTS),
  when: condition,
  starts: text({ help: "Such as 2030-01-31, or 2030-01-31T18:00." }),
  ends: text({ help: "A date includes its whole day." }),
  except: text({
    help: "Dates, ranges and public holidays: 2030-05-10, 2030-12-24/2030-12-31, holidays:DE",
    notation: NAMES,
  }),
  timeout: text({ example: "90s, or 1h30m", help: "Ends a longer attempt.", notation: WITH_UNIT }),
  deadline: text({
    example: "None",
    help: "Alerts if a run has not ended this long after its due time.",
    notation: WITH_UNIT,
  }),
  max_delay: text({
    example: "None",
    help: "Skips a run that cannot start within this long.",
    notation: WITH_UNIT,
  }),
  retries: text({ example: "0", notation: NUMBER }),
  retry_delay: text({ example: "10s", notation: WITH_UNIT }),
  success: text({ help: "Exit or HTTP statuses, such as 1, 24.", notation: NUMBERS }),
  no_retry: text({ help: "Exit or HTTP statuses, such as 404.", notation: NUMBERS }),
  overlap: oneOf(OVERLAPS),
  catchup: oneOf(CATCHUPS),
  jitter: text({ example: "0s", notation: WITH_UNIT }),
  notify: receivers,
  ping: secret("Called at each start and end, as healthchecks.io expects."),
  group: text(),
  priority: text({ example: "0", notation: NUMBER }),
  output_limit: text({ example: "100MB", notation: WITH_UNIT }),
  shards: text({ example: "1, or eu, us", notation: NUMBER_OR_NAMES }),
  nodes: text({ example: "Any", help: "!NAME keeps it off one.", notation: NAMES }),
  failover: oneOf(FAILOVERS, (choice) => choice === "true"),
};

/** The inputs for some fields of one object: a job, or its call. */
export class Section {
  /** @type {{ field: string, read: () => unknown, initial: unknown }[]} */
  #inputs = [];
  #values;
  #job;

  /** @param {Fields} job @param {Fields} values */
  constructor(job, values = job) {
    this.#job = job;
    this.#values = values;
  }

  /** @param {string[]} fields */
  row(...fields) {
    const elements = fields.map((field) => {
      const { element, read } = INPUTS[field](field, this.#values[field], this.#job);
      this.#inputs.push({ field, read, initial: read() });
      return element;
    });
    return h("div.fields", {}, elements);
  }

  /**
   * Only the fields that were touched.
   * @returns {Fields}
   */
  edits() {
    const touched = this.#inputs.filter(({ read, initial }) => !isSame(read(), initial));
    return Object.fromEntries(touched.map(({ field, read }) => [field, read()]));
  }
}
