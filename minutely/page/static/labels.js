// What the page calls each field of a job. The form and a job's own page use the same words.

/** @type {Record<string, string>} */
const LABELS = {
  exec: "Command",
  url: "URL",
  method: "Method",
  headers: "Headers",
  body: "Body",
  http: "Call",
  cron: "Cron expression",
  timezone: "Time zone",
  cwd: "Working folder",
  user: "Run as user",
  env: "Environment",
  retry_delay: "First retry after",
  overlap: "If the last run has not ended",
  catchup: "After downtime",
  after: "Follows",
  on: "Runs if they",
  when: "Condition",
  nodes: "Nodes or labels",
  notify: "Alerts go to",
  ping: "Ping URL",
  except: "Except on",
  success: "Also a success",
  no_retry: "No retry after",
};

/**
 * A field that has no label of its own is called by its name: "max_delay" gives "Max delay".
 * @param {string} field
 */
export function labelOf(field) {
  if (Object.hasOwn(LABELS, field)) return LABELS[field];
  return field[0].toUpperCase() + field.slice(1).replaceAll("_", " ");
}
