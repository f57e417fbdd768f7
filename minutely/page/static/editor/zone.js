// The input for a time zone.

import { labelled } from "../controls.js";
import { h } from "../dom.js";

/** @param {string} zone */
export function zoneInput(zone) {
  const names = Intl.supportedValuesOf("timeZone");
  const input = h("input", {
    name: "timezone",
    value: zone,
    list: "zones",
    placeholder: "The daemon's",
  });
  const options = names.map((value) => h("option", { value }));
  const areas = new Set(names.map((name) => name.slice(0, name.lastIndexOf("/") + 1)));

  /** "new york" gives "America/New_York". Other text stays as it is, for the daemon to refuse. */
  function read() {
    const typed = input.value.trim();
    const isFullName = /^[A-Z].*\/[A-Z]/.test(typed);
    if (!typed || typed === zone || isFullName) return typed;
    const candidates = [...areas, ""].map((area) => area + typed.replaceAll(" ", "_"));
    return candidates.map(properName).find(Boolean) ?? typed;
  }

  input.addEventListener("change", () => {
    input.value = read();
  });
  return {
    element: [labelled("Time zone", input), h("datalist", { id: "zones" }, options)],
    input,
    read,
  };
}

/** @param {string} timeZone In any case. */
function properName(timeZone) {
  try {
    return new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
  } catch {
    return null;
  }
}
