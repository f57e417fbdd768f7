"""/healthz, the log and an alert name the cause when the scheduler cannot do its work."""

import sqlite3
from contextlib import closing

from harness import until


def test_a_locked_database_is_reported_and_so_is_the_recovery(daemons, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url).start()
    job = daemon.add(cron="@in 2s")
    with closing(sqlite3.connect(daemon.data / "minutely.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        until(lambda: hook.events() == ["unhealthy"])
        reply = daemon.request("GET", "/healthz")
        assert reply.status == 503
        for text in reply.json["error"], hook.got[0]["text"]:
            assert "the database is locked" in text
        until(lambda: "unhealthy: the scheduler has not finished" in daemon.log)
    until(lambda: hook.events() == ["unhealthy", "recovery"])
    until(lambda: [run["state"] for run in daemon.runs(job)] == ["succeeded"])
