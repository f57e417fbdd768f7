"""What is accepted works. A job that cannot be handled fails alone, says why, and can be edited."""

import hashlib
import shutil
import sys
from importlib.resources import files

import pytest
from harness import soon, until

NOISE = "".join(hashlib.sha256(b"%d" % n).hexdigest() for n in range(200))  # It does not compress.
WIDE = "".join(
    chr(0x20000 + int(NOISE[n : n + 3], 16)) for n in range(0, 384, 3)
)  # 128 characters of four bytes.


@pytest.mark.parametrize("mend", ["PATCH", "DELETE"])
def test_a_zone_file_that_is_gone_stops_only_its_job(daemons, database, tmp_path, mend):
    zone_file = tmp_path / "zones/Mars/Olympus"
    zone_file.parent.mkdir(parents=True)
    shutil.copy(files("tzdata") / "zoneinfo/UTC", zone_file)
    daemon = daemons(
        *(["--database", database] if database else []),
        env={"PYTHONTZPATH": str(tmp_path / "zones")},
    )
    odd = daemon.start().add(timezone="Mars/Olympus", name="odd")
    daemon.wait(daemon.fire(odd))
    daemon.ok("PUT", "/groups/g", {"limit": 0})
    queued = daemon.fire(daemon.add(timezone="Mars/Olympus", group="g", cron="@reboot"))
    cron, _ = soon(3)
    daemon.ok("PATCH", "/jobs/odd", {"cron": cron.removeprefix("TZ=UTC ")})
    daemon.add("touch fired", cron=cron)
    daemon.kill()
    zone_file.unlink()
    daemon.launch()
    until((tmp_path / "fired").exists, 15)
    daemon.ready().ok("PUT", "/groups/g", {"limit": 1})
    assert daemon.wait(queued)["state"] in ("succeeded", "failed")
    for path in (
        "/jobs",
        "/runs",
        "/runs/1",
        "/flows/1",
        "/stats",
        "/metrics",
        "/dump",
        "/healthz",
    ):
        assert (path, daemon.request("GET", path).status) == (path, 200)
    fired = daemon.wait(until(lambda: daemon.runs(odd)[1:])[0])
    assert (fired["state"], "Mars/Olympus" in fired["reason"]) == ("failed", True)
    daemon.ok(mend, "/jobs/odd", {"timezone": "UTC"} if mend == "PATCH" else None)
    if mend == "PATCH":
        assert daemon.get("/jobs/odd")["next"]
        assert daemon.wait(daemon.fire(odd))["state"] == "succeeded"


@pytest.mark.parametrize("length", [2800, 12_000])
def test_a_long_notify_url_gets_its_alert(app, receivers, length):
    hook = receivers()
    job = app.add("false", notify=f"{hook.url}?key={NOISE[:length]}")
    assert app.wait(app.fire(job), seconds=10)["state"] == "failed"
    assert app.until(hook.events) == ["failure"]
    app.ok("DELETE", "/jobs/1")


def test_the_longest_labels_work(app):
    nodes = ["here", *(NOISE[n * 128 : n * 128 + 128] for n in range(99))]
    job = app.add(name=WIDE, project=WIDE, group=WIDE, nodes=nodes)
    assert app.wait(app.fire(job), seconds=10)["state"] == "succeeded"
    assert app.get("/stats")["today"]["projects"] == {WIDE: {"succeeded": 1}}


@pytest.mark.parametrize(
    "value", [r"\342\202\254", r"a\000b", r"\377", r"\355\240\200", r"\\u0000", "%%s ? '\\''"]
)
def test_any_bytes_in_a_variable_affect_only_their_flow(app, value):
    app.add(f"printf '${{setValue(a={value})}}\\n'", name="first")
    app.add('printf %s "$MINUTELY_VAR_a"', name="second", after=["first"])
    steps = app.steps(app.fire("first"))
    if steps["first"]["state"] == "succeeded":
        assert app.output(steps["second"]).decode() == steps["first"]["vars"]["a"]
    else:
        assert "variable" in steps["first"]["reason"]
    assert app.execute("true")["state"] == "succeeded"


def test_a_command_that_the_kernel_refuses_fails_alone(app):
    print_all = (
        "for n in range(100): "
        "print('${setValue(%s%d=%s)}' % (__import__('sys').argv[1], n, 'x' * 8000))"
    )
    app.add(name="start")
    for name in "abcdefghi":
        app.add([sys.executable, "-c", print_all, name], name=name, after=["start"])
    app.add(name="join", after=list("abcdefghi"))
    join = app.steps(app.fire("start"))["join"]
    assert (join["state"], bool(join["reason"])) == ("failed", True)
    assert app.execute("true")["state"] == "succeeded"


def test_a_daemon_in_an_ascii_locale_runs_any_text(daemons):
    daemon = daemons(env={"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}).start()
    assert (
        daemon.output(daemon.execute("echo € $SIGN", name="€", env={"SIGN": "£"}))
        == "€ £\n".encode()
    )
