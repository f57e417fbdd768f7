"""What counts as too late and as a failure, and how the fields for that are written."""

import pytest
from harness import at

CALL = {"http": "http://shop.invalid/hook"}
COMMAND = {"exec": "true"}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"output_limit": "20MB"}, {"output_limit": 20_000_000}),
        ({"output_limit": "1.5 kib"}, {"output_limit": 1536}),
        ({"output_limit": "5000"}, {"output_limit": 5000}),
        ({"success": 3, "no_retry": "4"}, {"success": [3], "no_retry": [4]}),
        ({"success": ["1", 2.0]}, {"success": [1, 2]}),
        ({"except": "2031-12-24"}, {"except": ["2031-12-24"]}),
        ({"max_delay": "1m", "deadline": 1}, {"max_delay": 60, "deadline": 1}),
    ],
)
def test_the_ways_to_write_a_field(lite, given, stored):
    job = lite.add(cron="@daily", **given)
    assert job == job | stored
    assert lite.ok("PUT", "/jobs/1", job) == job
    assert lite.ok("PATCH", "/jobs/1", {"note": "x"}).items() >= stored.items()
    reset = lite.ok("PATCH", "/jobs/1", dict.fromkeys(given))
    assert all(reset[name] != job[name] for name in given)


def test_values_that_could_never_apply_are_refused(lite):
    for fields, named in [
        (COMMAND | {"output_limit": "much"}, "output_limit"),
        (COMMAND | {"output_limit": "2GB"}, "output_limit"),
        (COMMAND | {"output_limit": 20}, "output_limit"),
        (COMMAND | {"max_delay": 0}, "max_delay"),
        (COMMAND | {"deadline": "500ms"}, "deadline"),
        (COMMAND | {"success": 404}, "success"),
        (COMMAND | {"success": "some"}, "success"),
        (COMMAND | {"success": True}, "success"),
        (COMMAND | {"no_retry": 0}, "no_retry"),
        (COMMAND | {"success": [1, 2], "no_retry": 2}, "no_retry"),
        (CALL | {"success": 1}, "success"),
        (CALL | {"no_retry": 103}, "no_retry"),
        (CALL | {"no_retry": 204}, "no_retry"),
        (COMMAND | {"except": [5]}, "except"),
        (COMMAND | {"excluded": ["2031-12-24"]}, "excluded"),
    ]:
        reply = lite.request("POST", "/jobs", {"cron": "@daily"} | fields)
        assert (fields, reply.status, reply.json.get("field")) == (fields, 400, named)


def test_the_command_line_sets_them(daemon):
    daemon.add(name="a", cron="@daily")
    words = ["success=3", "no_retry=[4,5]", "output_limit=20MB", "except=2031-12-24"]
    assert daemon.cli("set", "a", *words).stderr == ""
    wanted = {"success": [3], "no_retry": [4, 5], "output_limit": 20e6, "except": ["2031-12-24"]}
    assert daemon.get("/jobs/a").items() >= wanted.items()


@pytest.fixture(params=["command", "call"])
def work(request, sites):
    """Gives the fields of a job whose attempts end with a status, and that status."""

    def answer(handler):
        handler.reply(int(handler.path[1:]))

    def ending_with(failure=None):
        if request.param == "command":
            status = failure or 0
            return {"exec": f"exit {status}"}, status
        status = 400 + failure if failure else 200
        return {"exec": None, "http": f"{sites(answer).url}/{status}"}, status

    return ending_with


def test_success_and_no_retry(app, work):
    fields, status = work(failure=10)
    fields |= {"retries": 1, "retry_delay": 0}
    for lists, state, attempts in [
        ({"success": status}, "succeeded", 1),
        ({"no_retry": status}, "failed", 1),
        ({"success": status + 1, "no_retry": status + 2}, "failed", 2),
    ]:
        run = app.execute(**fields, **lists)
        assert (run["state"], run["attempt"]) == (state, attempts)
        assert (run["exit_code"] or run["http_status"]) == status
        assert app.get(f"/jobs/{run['job']}")["failing"] == (state == "failed")


def test_a_reminder_from_last_year_is_not_sent_and_one_two_seconds_late_is(app, work):
    fields, _ = work()
    old = app.add(**fields, cron="@at 2029-01-01T00:00:00Z", max_delay="1m")
    late = app.add(**fields, cron="@at 2030-01-01T00:00:28Z", max_delay="1m")
    app.settle()
    [skipped] = app.runs(old)
    assert (skipped["state"], skipped["cause"], skipped["started"]) == ("skipped", "missed", None)
    assert [run["state"] for run in app.runs(late)] == ["succeeded"]


def test_a_queued_or_waiting_run_is_missed_but_one_started_by_hand_is_not(app, work):
    fields, _ = work()
    app.ok("PUT", "/groups/shut", {"limit": 0})
    fields |= {"cron": "0 1 * * *", "max_delay": "5m", "group": "shut", "overlap": "wait"}
    queues, waits = app.add(**fields), app.add(**fields)
    by_hand = app.fire(waits)
    app.tick("2030-01-01T01:00:00Z")
    app.tick("2030-01-01T01:04:59Z")
    scheduled = [app.runs(queues)[-1], app.runs(waits)[-1]]
    assert [run["state"] for run in scheduled] == ["queued", "waiting"]
    app.tick("2030-01-01T01:05:00Z")
    for run in map(app.wait, scheduled):
        assert (run["state"], run["cause"]) == ("skipped", "missed")
        assert "max_delay" in run["reason"] and "None" not in run["reason"]
    app.ok("PUT", "/groups/shut", {"limit": 1})
    assert app.wait(by_hand)["state"] == "succeeded"


def test_a_retry_says_when_it_is_due_and_is_not_bound_by_max_delay(app, work):
    fields, _ = work(failure=10)
    job = app.add(**fields, cron="0 1 * * *", max_delay=5, retries=2, retry_delay="1m")
    app.settle("2030-01-01T01:00:00Z")
    [run] = app.runs(job)
    assert (run["attempt"], run["max_attempts"]) == (2, 3)
    assert at(run["retry_at"]) == pytest.approx(at(run["attempts"][0]["ended"]) + 60)
    app.settle("2030-01-01T01:02:00Z")
    assert app.runs(job)[0]["attempt"] == 3
