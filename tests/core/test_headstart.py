"""A burst is prepared before its second, and must be none the earlier for it."""

import time

from harness import at, lines, soon, until


def test_nothing_starts_early_and_a_delete_that_was_answered_in_time_holds(daemons, database):
    daemon = daemons(*(["--database", database] if database else [])).start()
    cron, due = soon(4)
    jobs = daemon.ok("POST", "/jobs", [{"cron": cron, "exec": "date +%s.%N >> clocks"}] * 600)
    until(lambda: time.time() > due - 0.3)
    in_time = []
    while time.time() < due:
        deleted = daemon.ok("DELETE", f"/jobs/{jobs.pop()['id']}")
        in_time += [deleted["id"]] if time.time() < due else []
    until(lambda: all(job["recent"] for job in daemon.get("/jobs")))
    runs = daemon.runs()
    assert not {run["job"] for run in runs} & set(in_time)
    assert sorted(run["job"] for run in runs)[: len(jobs)] == [job["id"] for job in jobs]
    assert min(at(run["started"]) for run in runs if run["started"]) > due - 0.01
    assert min(map(float, lines(daemon.folder / "clocks"))) >= due
