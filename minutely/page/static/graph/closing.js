// A button for the drawing's dialogs.

import { button } from "../controls.js";

/**
 * A button that does its work and then closes the dialog that it is in.
 * @param {string} text
 * @param {() => void} work
 * @param {string} [kind]
 */
export function closingButton(text, work, kind) {
  const element = button(text, finish, { kind });
  function finish() {
    work();
    element.closest("dialog")?.close();
  }
  return element;
}
