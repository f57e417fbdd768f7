// The list of runs, and one run with its output.

import { call, get, queryOf, send } from "./api.js";
import { h, render } from "./dom.js";
import { editStoredJob } from "./jobs.js";
import {
  action, badge, card, facts, go, heading, jobOf, link, linkButton, runsTable, select, STATES, table, timeOf, tookOf, words,
} from "./parts.js";

const PAGE_SIZE = 50;
const MAX_SHOWN_CHARACTERS = 300_000;

export function runsView(page) {
  const filter = Object.fromEntries(["job", "state", "group", "before"].map((name) => [name, page.query.get(name)]));
  const to = (changes) => `runs${queryOf({ ...filter, before: null, ...changes })}`;
  const states = { "": "All states", ...Object.fromEntries(STATES.map((state) => [state, words(state)])) };
  const choice = select(states, filter.state, { "aria-label": "State" });
  const list = card();
  choice.addEventListener("change", () => {
    Object.assign(filter, { state: choice.value, before: null });
    history.replaceState(null, "", `#/${to()}`);
    dispatchEvent(new Event("refresh"));
  });
  const scope = (filter.job && `job ${filter.job}`) || (filter.group && `group ${filter.group}`);
  render(page.root, heading("Runs", scope && h("span.tag", {}, scope), choice), list);
  page.follow(() => get("runs", { ...filter, limit: PAGE_SIZE }), (runs) => {
    const pager = [filter.before && linkButton(to(), "Newest"), runs.length === PAGE_SIZE && linkButton(to({ before: runs.at(-1).id }), "Older")];
    render(list, runsTable(runs), pager.some(Boolean) && h("div.actions.end", {}, pager));
  });
}

export function runView(page) {
  const top = h("div"), bottom = h("div"), outputTitle = h("span", {}, "Output");
  const output = h("pre.output", { tabindex: 0, "aria-label": "Output", role: "log" });
  const chosenAttempt = Number(page.query.get("attempt"));
  let reader, isInWorkflow;
  render(page.root, top, card(outputTitle, output), bottom);

  async function readOutput(attempt) {
    if (reader?.attempt !== attempt) {
      reader = { attempt, offset: 0, text: "", decoder: new TextDecoder() };
      output.textContent = "";
    }
    const mine = reader, offset = reader.offset;
    const response = await send("GET", `runs/${page.id}/output${queryOf({ offset, attempt })}`);
    const bytes = await response.arrayBuffer();
    if (mine !== reader || offset !== reader.offset || !bytes.byteLength) return;
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 30;
    reader.offset = Number(response.headers.get("X-Next-Offset"));
    reader.text = (reader.text + reader.decoder.decode(bytes, { stream: true })).slice(-MAX_SHOWN_CHARACTERS);
    output.textContent = reader.text.replace(/\x1b\[[\d;]*[mK]/g, ""); // Colour codes
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }

  async function load() {
    const run = await get(`runs/${page.id}`);
    await readOutput(chosenAttempt || run.attempt);
    if (run.state !== "waiting") isInWorkflow ??= run.flow !== run.id || (await get("runs", { flow: run.flow, limit: 2 })).length > 1;
    return run;
  }

  page.follow(load, (run) => {
    const steer = (text, verb, kind) => action(text, async () => (await call("POST", `runs/${run.id}/${verb}`), go(`runs/${run.id}`)), { kind, key: "steer" });
    const raise = () => call("PATCH", `runs/${run.id}`, { priority: Math.min(run.priority + 10, 1000) });
    render(
      top,
      heading(
        `Run ${run.id} of ${jobOf(run)}`,
        badge(run.state),
        (isInWorkflow || run.after.length > 0) && linkButton(`flows/${run.flow}`, "Show flow"),
        action("Edit job", () => editStoredJob(run.job)),
        run.state === "queued" && action("Raise priority", raise),
        run.ended ? steer("Retry", "retry", "primary") : steer("Cancel run", "cancel", "danger"),
      ),
      card(
        null,
        run.reason && h(`p.reason.${run.state}`, {}, run.reason),
        facts({
          Job: link(`jobs/${run.job}`, jobOf(run)), "Exit status": run.exit_code ?? "–", Due: timeOf(run.due), Started: timeOf(run.started),
          Took: tookOf(run), Attempt: run.attempt, Node: run.node, Shard: run.shard || null, Priority: run.priority || null,
        }),
      ),
    );
    outputTitle.textContent = run.attempt > 1 ? `Output of attempt ${chosenAttempt || run.attempt}` : "Output";
    const attempt = (each) => [
      link(`runs/${run.id}?attempt=${each.attempt}`, `Attempt ${each.attempt}`), badge(each.state), timeOf(each.started), tookOf(each), each.node ?? "–", each.reason ?? "–",
    ];
    const variables = Object.entries(run.vars).map(([name, value]) => [h("code", {}, name), h("code", {}, String(value))]);
    render(
      bottom,
      variables.length > 0 && card("Variables", table(["Name", "Value"], variables)),
      run.attempts.length > 0 && card("Attempts", table(["Attempt", "State", "Started", "Took", "Node", "Reason"], [...run.attempts, run].map(attempt))),
    );
  }, 0.5);
}
