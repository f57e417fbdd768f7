// Durations and sizes as the daemon reads them, such as "1h30m" and "20MB". Nothing is rounded.

import { DURATION_FIELDS, SIZE_FIELDS } from "./fields.js";

const SECONDS_IN = { d: 86_400, h: 3600, m: 60, s: 1 };
const BYTES_IN = { GB: 1e9, GiB: 2 ** 30, MB: 1e6, MiB: 2 ** 20, kB: 1e3, KiB: 2 ** 10 };

/** @param {number} seconds */
function exactDuration(seconds) {
  if (seconds === 0 || !Number.isInteger(seconds)) return `${seconds}s`;
  let text = "";
  let rest = seconds;
  for (const [unit, size] of Object.entries(SECONDS_IN)) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text;
}

/** @param {number} bytes */
function exactSize(bytes) {
  for (const [unit, size] of Object.entries(BYTES_IN)) {
    if (bytes % size === 0) return `${bytes / size}${unit}`;
  }
  return String(bytes);
}

/**
 * A number with its field's unit, if the field has one.
 * @param {string} field
 * @param {number} value
 */
export function withUnit(field, value) {
  if (DURATION_FIELDS.includes(field)) return exactDuration(value);
  if (SIZE_FIELDS.includes(field)) return exactSize(value);
  return String(value);
}
