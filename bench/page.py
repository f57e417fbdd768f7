"""The page, on a daemon with much history."""

import shutil
from datetime import UTC, datetime, timedelta
from statistics import median

from bench.service import distant_jobs
from bench.tools import add_history, browser, post_all, report, running, scratch


def views_of(daemon):
    """Each view's address, and what shows that it is drawn."""
    flow = daemon.get("/flows?limit=1")[0]
    return {
        "jobs": "tbody tr",
        "jobs?state=failing": ".filters",
        "jobs?sort=next": "tbody tr",
        "jobs?search=77": "tbody tr",
        "jobs/77": ".bar",
        "workflows": "tbody tr",
        f"workflows/{flow['job']}": ".box",
        "flows": "tbody tr",
        f"flows/{flow['id']}": ".track .bar",
        "runs": "tbody tr",
        "runs?state=failed": "tbody tr",
        "runs/77": ".facts",
        "timeline": ".track .bar",
        "stats": ".numbers",
        "nodes": "tbody tr",
    }


def add_workflow(daemon, count, **first):
    steps = [
        {"name": f"step-{n}", "exec": "true", "after": [f"step-{(n - 1) // 3}"]}
        for n in range(1, count)
    ]
    post_all(daemon, [{"name": "step-0", "exec": "true", "cron": "@manual"} | first, *steps])


def seconds_to_draw(chromium, url, sign):
    """By the browser's clock, from the navigation's start to the frame after the view is there."""
    watch = """sign => new Promise(done => {
        const finish = () => done(performance.now());
        const look = () => requestAnimationFrame(document.querySelector(sign) ? finish : look);
        look();
    })"""
    with chromium.new_page() as tab:
        tab.goto(url, wait_until="commit")
        return tab.evaluate(watch, sign) / 1000


def draw_all(jobs, rounds, steps):
    with scratch() as folder, running(folder) as daemon:
        post_all(daemon, distant_jobs(jobs))
        daemon.stop()
        add_history(daemon, rounds)
        add_workflow(daemon.start(), steps)
        daemon.steps(daemon.fire("step-0"))
        with browser() as chromium:
            return {
                view: median(
                    seconds_to_draw(chromium, f"{daemon.url}/#/{view}", sign) for _ in range(5)
                )
                for view, sign in views_of(daemon).items()
            }


def draw_grid(jobs, days):
    """Every cell has a real run. The drawing below the grid comes a frame later."""
    today = datetime.now(UTC).date()
    dates = {"from": str(today - timedelta(days=days - 1)), "to": str(today)}
    with scratch() as folder, running(folder) as daemon:
        add_workflow(daemon, jobs, cron="0 0 * * *", timezone="UTC", paused=True)
        last = daemon.ok("POST", "/jobs/step-0/backfill", dates)[-1]
        daemon.wait(last, seconds=900)
        daemon.steps(last)
        url = f"{daemon.url}/#/workflows/1?days={days}"
        with browser() as chromium:
            return median(seconds_to_draw(chromium, url, ".sheet .cell") for _ in range(5))


def page():
    """each view in a cold tab, small and with 10,000 jobs, a million runs and 200 steps"""
    if not shutil.which("chromium"):
        return report("the page", "Chromium is not installed")
    small, large = (
        draw_all(jobs=80, rounds=2, steps=4),
        draw_all(jobs=10_000, rounds=100, steps=200),
    )
    for view, few, many in zip(large, small.values(), large.values(), strict=True):
        report(view, f"drawn in {few:.2f} s and {many:.2f} s")
    report("a grid of 200 jobs and 90 days", f"drawn in {draw_grid(jobs=200, days=90):.2f} s")
