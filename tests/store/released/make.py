"""Writes the dumps in this folder, with the code of an old release.

    mkdir /tmp/old && git archive f82829f | tar x -C /tmp/old
    python tests/store/released/make.py /tmp/old

Format 1 is commit a93505a, and format 2 is f82829f. The release runs on its own test harness,
whose clock stands still, so a test can open a dump just after the moment when it was made.
Beside each dump, a JSON file keeps what the release's API answered.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATHS = ["/jobs", "/runs", "/groups", "/flows/1"]
CRONTAB = b"""
0 12 * * * echo backup with $PASSWORD
0 13 * * * echo twin
0 14 * * * echo twin
"""


class BrokenReceiver(BaseHTTPRequestHandler):
    """Accepts no alert, so that the alerts stay in the database."""

    def do_POST(self):
        self.send_error(503)

    def log_message(self, *arguments):
        pass


def sets(name, value):
    return f"echo '${{setValue({name}={value})}}'"


def live_one_night(app, has_joins, receiver):
    from harness import at

    app.now = at("2029-12-31T20:00:00Z")
    app.ok("PUT", "/groups/g", {"limit": 0})
    first = rf"printf 'a\000b\n'; echo $KEY; {sets('rows', 2)}"
    app.add(first, name="first", env={"KEY": "kept"}, overlap="wait", project="shop")
    step = "echo $MINUTELY_VAR_rows $MINUTELY_VAR_who >> steps"
    app.add(step, name="step", after=["first"], group="g", when="rows > 1")
    app.wait(app.fire("first", who="early"))
    app.fire("first", who="late")

    app.add(f"test -e mended && {sets('day', 31)}", name="extract", cron="0 21 * * *")
    app.add("echo >> gate", name="gate", cron="0 22 * * *", after=["extract"])
    if has_joins:
        app.add(sets("left", 1), name="left", cron="0 21 * * *")
        app.add(sets("right", 2), name="right", cron="0 1 * * *")
        joined = "echo $MINUTELY_VAR_left $MINUTELY_VAR_right >> join"
        app.add(joined, name="join", after=["left", "right"])

    app.ok("PUT", "/crontab", CRONTAB)
    line = next(job for job in app.get("/jobs") if "backup" in job["exec"])
    app.ok("PATCH", f"/jobs/{line['id']}", {"env": {"PASSWORD": "hunter2-canary"}, "paused": True})

    for moment in ("2029-12-31T21:00:00Z", "2029-12-31T22:00:00Z", "2030-01-01T00:00:00Z"):
        app.settle(moment)
    app.add("test -e mended", name="retries", retries=1, retry_delay="1h")
    app.fire("retries")
    app.add("test -e mended", name="alerts", notify=receiver)
    app.wait(app.fire("alerts"))
    app.settle()


def dump_sqlite(folder):
    with closing(sqlite3.connect(folder / "data/minutely.db")) as connection:
        return list(connection.iterdump())


def dump_postgres(url):
    command = ["pg_dump", "--inserts", "--no-owner", url]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\"))]


def make(url, receiver):
    from harness import Embedded

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        app = Embedded(Path(folder), url)
        with app.store.read() as db:
            number = db.query("SELECT format FROM meta")[0][0]
        live_one_night(app, number >= 2, receiver)
        answers = {path: app.get(path) for path in PATHS}
        app.close()
        lines = dump_postgres(url) if url else dump_sqlite(Path(folder))
    name = f"format-{number}-{'postgres' if url else 'sqlite'}"
    sql = "\n".join(lines).replace(receiver, "RECEIVER_URL")
    sql = re.sub(r'"token":"[^"]*"', '"token":"old-token"', sql)
    (HERE / f"{name}.sql").write_text(sql + "\n")
    (HERE / f"{name}.json").write_text(json.dumps(answers) + "\n")


def main(release):
    sys.path[:0] = [str(release), str(release / "tests")]
    from harness import Postgres

    server = HTTPServer(("127.0.0.1", 0), BrokenReceiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    receiver = f"http://127.0.0.1:{server.server_port}/hook"
    make(None, receiver)
    with closing(Postgres()) as postgres:
        make(postgres.new_database(), receiver)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
