"""/healthz, the log and an alert name the cause when the scheduler cannot do its work."""

import errno
import os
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


def test_a_node_that_starts_on_a_full_disk_schedules_once_there_is_room(
    embed, postgres, monkeypatch
):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full_disk:
        full_disk.setattr(os, "pwrite", no_room)
        app = embed(postgres.new_database())
        assert "No space left" in app.request("GET", "/healthz").json["error"]
    assert app.execute("true")["state"] == "succeeded"
