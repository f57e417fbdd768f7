// Who is looking: the token, which is kept until the tab closes, and what it may do.

import { button, labelled } from "./controls.js";
import { dialog } from "./dialog.js";
import { find, h, render } from "./dom.js";

const ROLES = ["read", "run", "admin"];
const TOKEN_KEY = "minutely-token";
const WHERE =
  "It is in the file “token” in the daemon's data folder, unless MINUTELY_TOKEN sets it.";

export const session = {
  token: sessionStorage.getItem(TOKEN_KEY),
  /**
   * Null until the daemon has said.
   * @type {Role | null}
   */
  role: null,
  hasDeclined: false,
};

/** @type {Promise<boolean> | null} */
let question = null;

/** @param {Role} role */
export function may(role) {
  return session.role !== null && ROLES.indexOf(session.role) >= ROLES.indexOf(role);
}

/** @param {Role} role */
export function setRole(role) {
  session.role = role;
  showSession();
}

/**
 * Says whether the user gave a token. A user who has declined is asked again only with `insist`.
 * Calls that wait at the same time share one question.
 */
export async function askForToken({ insist = false }) {
  if (session.hasDeclined && !insist) return false;
  question ??= showSignIn();
  session.hasDeclined = !(await question);
  question = null;
  showSession();
  return !session.hasDeclined;
}

function showSignIn() {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "current-password",
  });
  function submit() {
    session.token = input.value.trim();
    session.role = null;
    sessionStorage.setItem(TOKEN_KEY, session.token);
  }
  return dialog(
    { title: "Sign in", action: "Sign in", outlivesView: true, submit },
    session.token && h("p.problem", { role: "alert" }, "The token is wrong."),
    labelled("Token", input, WHERE),
  );
}

function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  location.reload();
}

function showSession() {
  render(
    find("#session"),
    session.role === "read" && h("span.tag", {}, "may only read"),
    session.role === "run" && h("span.tag", {}, "may run, not edit"),
    session.hasDeclined && button("Sign in", () => askForToken({ insist: true })),
    !session.hasDeclined && session.token && button("Sign out", signOut),
  );
}
