// Buttons and inputs.

import { find, h } from "./dom.js";
import { messageOf } from "./errors.js";

const SECOND_CLICK_MILLISECONDS = 800;
const SECOND_CLICK_PIXELS = 12;

/**
 * The buttons whose work is under way.
 * @type {WeakSet<EventTarget>}
 */
const busy = new WeakSet();
let toastTimer = 0;

/** Asks the view to load and draw itself again. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/**
 * A button has one meaning for life. Where that meaning does not apply, the button is dimmed, and
 * keeps its place and the focus.
 * @param {string} text
 * @param {() => unknown} work A refusal is shown, and the view is refreshed afterwards.
 * @param {{ kind?: string, label?: string, enabled?: unknown, repeats?: boolean }} [options]
 *   `repeats` is for a harmless button that people press several times in a row.
 */
export function button(text, work, options = {}) {
  const { kind = "plain", label, repeats } = options;
  const isEnabled = !("enabled" in options) || Boolean(options.enabled);
  /** @param {Event} event */
  async function onclick(event) {
    const pressed = /** @type {EventTarget} */ (event.currentTarget);
    if (!isEnabled || busy.has(pressed)) return;
    busy.add(pressed);
    try {
      await work();
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    busy.delete(pressed);
    refresh();
  }
  const state = {
    "aria-label": label,
    "aria-disabled": !isEnabled && "true",
    "data-repeats": repeats,
  };
  return h(`button.${kind}`, { type: "button", key: text, onclick, ...state }, text);
}

/**
 * The second half of a double click does nothing, whatever has come to lie under the pointer. Nor
 * does an Enter key that is held down.
 */
export function ignoreSecondClicks() {
  /** @type {MouseEvent | null} */
  let first = null;
  /** @param {MouseEvent} click */
  function onClick(click) {
    const isFromKeyboard = click.detail === 0;
    if (first && !isFromKeyboard && isSameGesture(first, click)) return swallow(click);
    const control = /** @type {Element} */ (click.target).closest("button:not([data-repeats]), a");
    first = control && !isFromKeyboard ? click : null;
  }
  /** @param {MouseEvent} move */
  function onMove(move) {
    if (first && !isSameGesture(first, move)) first = null;
  }
  /** @param {MouseEvent} press The press of a second click would move the focus. */
  function onPress(press) {
    if (first && isSameGesture(first, press)) swallow(press);
  }
  /** @param {KeyboardEvent} press */
  function onKey(press) {
    if (press.repeat && press.key === "Enter" && !(press.target instanceof HTMLTextAreaElement))
      swallow(press);
  }
  addEventListener("click", onClick, { capture: true });
  addEventListener("mousedown", onPress, { capture: true });
  addEventListener("pointermove", onMove);
  addEventListener("keydown", onKey, { capture: true });
}

/** @param {MouseEvent} first @param {MouseEvent} second */
function isSameGesture(first, second) {
  const distance = Math.hypot(second.clientX - first.clientX, second.clientY - first.clientY);
  return (
    distance < SECOND_CLICK_PIXELS && second.timeStamp - first.timeStamp < SECOND_CLICK_MILLISECONDS
  );
}

/** @param {Event} event */
function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

/**
 * @param {Record<string, string>} choices The text for each value.
 * @param {unknown} chosen
 * @param {Fields} [properties]
 */
export function select(choices, chosen, properties) {
  const options = Object.entries(choices).map(([value, text]) =>
    h("option", { key: value, value, selected: value === String(chosen) }, text),
  );
  return h("select", properties, options);
}

/**
 * @param {string} text
 * @param {HTMLElement} input
 * @param {Content} [help]
 */
export function labelled(text, input, help) {
  const id = `input-${Math.random()}`;
  input.id = id;
  if (help) input.setAttribute("aria-describedby", `${id}-help`);
  return h(
    "div.field",
    {},
    h("label", { for: id }, text),
    input,
    help && h("div.hint", { id: `${id}-help` }, help),
  );
}

/**
 * A short message at the foot of the window.
 * @param {string} text
 * @param {"good" | "bad"} [kind]
 */
export function toast(text, kind = "good") {
  const element = find("#toast");
  element.textContent = text;
  element.className = kind;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), kind === "bad" ? 10_000 : 5000);
}
