// JSON that keeps long numbers, such as an id in the body of an http job. JavaScript's own
// parser would round them.

/** @type {((text: string) => unknown) | undefined} */
const rawJson = Reflect.get(JSON, "rawJSON"); // Browsers from before 2025 may lack it.

/** @param {string} text */
export function parseJson(text) {
  const mayHaveLongNumber = /\d{16}/.test(text);
  if (rawJson && mayHaveLongNumber) return JSON.parse(text, keepLongNumber);
  return JSON.parse(text);
}

/** @param {string} _name @param {unknown} value @param {{ source: string }} [context] */
function keepLongNumber(_name, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value) || !context) return value;
  return { toString: () => context.source, toJSON: () => rawJson?.(context.source) };
}
