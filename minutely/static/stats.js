// Statistics.

import { get } from "./api.js";
import { bars, gantt, trend } from "./charts.js";
import { h, render } from "./dom.js";
import { card, duration, heading, jobOf, link, select, STATES, words } from "./parts.js";

const MAX_RUNS_IN_DAY = 2000;
const sum = (counts, states = STATES) => states.reduce((total, state) => total + (counts[state] ?? 0), 0);
const figure = (count) => count.toLocaleString();
const tile = (title, count, note) => h("section.card.tile", {}, h("span.hint", {}, title), h("strong", {}, figure(count)), h("span.hint", {}, note));
const refresh = () => dispatchEvent(new Event("refresh"));

export function statsView(page) {
  const summary = h("div"), trendChart = h("div"), dayChart = h("div");
  const job = select([], null, { "aria-label": "Job", onchange: refresh });
  const day = h("input", { type: "date", value: new Date().toLocaleDateString("sv"), "aria-label": "Day", required: true, onchange: refresh });
  const titled = (title, control) => h("span.titled", {}, title, control);
  render(page.root, heading("Statistics"), summary, card(titled("Run time of a long job", job), trendChart), card(titled("A day's runs", day), dayChart));

  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  page.follow(() => get("stats", { timezone }), ({ today, yesterday, states, longest }) => {
    const compare = (title, kinds) => tile(title, sum(today.states, kinds), `${figure(sum(yesterday.states, kinds))} yesterday`);
    const projects = Object.entries(today.projects).sort(([, a], [, b]) => sum(b) - sum(a)).slice(0, 10);
    const byState = STATES.filter((state) => today.states[state]);
    render(
      summary,
      h("div.tiles", {},
        compare("Runs today"), compare("Succeeded", ["succeeded"]), compare("Went wrong", ["failed", "timed_out", "lost"]),
        tile("Running now", states.running, `${figure(states.queued)} queued, ${figure(states.waiting)} waiting`)),
      h("div.panels", {},
        card("Today by state", bars(byState.map((state) => [link(`runs?state=${state}`, words(state)), { [state]: today.states[state] }, figure(today.states[state])]))),
        card("Today by project", bars(projects.map(([name, counts]) => [name || "no project", counts, figure(sum(counts))]), { hasLegend: true })),
        card("Longest jobs", bars(longest.map((each) => [link(`jobs/${each.job}`, jobOf(each)), { running: each.mean_seconds }, duration(each.mean_seconds)])))),
    );
    if (!job.options.length && longest.length) {
      render(job, longest.map((each) => h("option", { value: each.job }, jobOf(each))));
      refresh();
    }
    job.hidden = !job.options.length;
  }, 5);

  page.follow(() => (job.value ? get("runs", { job: job.value, limit: 60 }) : []), (runs) => render(trendChart, trend(runs)), 10);

  async function loadDay() {
    if (!day.value || !day.validity.valid || !/^(19[7-9]|2[01]\d)\d-/.test(day.value)) return undefined;
    const from = new Date(`${day.value}T00:00`), to = new Date(from);
    to.setDate(to.getDate() + 1);
    const ended = get("runs", { since: from.toISOString(), until: to.toISOString(), limit: MAX_RUNS_IN_DAY });
    const running = from <= Date.now() && Date.now() < to ? get("runs", { state: "running" }) : [];
    return { period: [+from, +to], runs: (await Promise.all([ended, running])).flat() };
  }
  page.follow(loadDay, ({ period, runs }) => {
    const isCut = runs.length >= MAX_RUNS_IN_DAY;
    render(dayChart, gantt(runs, period), isCut && h("p.hint", {}, `Only the day's last ${figure(MAX_RUNS_IN_DAY)} runs are drawn.`));
  }, 15);
}
