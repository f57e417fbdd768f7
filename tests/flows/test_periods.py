"""A job runs on exactly the firings that its `period` names."""

import time

import pytest
from harness import at, lines

BERLIN = "Europe/Berlin"
NEW_YORK = "America/New_York"
BLOCK = "until [ -e go ]; do sleep 0.01; done"


def add(app, name, cron=None, after=(), **fields):
    """A job that notes its date and those of the jobs it follows, and passes its own on.

    It fails while there is a file named after it and its date, such as `eu-01-02`.
    """
    script = (
        f"day=${{MINUTELY_DUE_DATE#*-}}; test ! -e {name}-$day || exit 1; "
        f"echo $day {' '.join(f'$MINUTELY_VAR_{each}' for each in after)} >> {name}.log; "
        f'echo "\\${{setValue({name}=$day)}}"'
    )
    trigger = {"after": list(after)} if after else {}
    return app.add(script, name=name, cron=cron, **trigger, **fields)


def log(app, name):
    return lines(app.folder / f"{name}.log")


def runs(app, name):
    return app.runs({"id": name})


def states(app, name):
    return [(run["date"][5:], run["state"]) for run in runs(app, name)]


def live_until(app, text):
    """Let time pass, and stop at each moment at which something is due."""
    app.settle()
    while app.service.due <= at(text):
        app.settle(app.service.due)
    app.settle(text)


def backfill(app, name, first, last=None, **fields):
    started = app.ok(
        "POST", f"/jobs/{name}/backfill", {"from": first, "to": last or first} | fields
    )
    app.settle()
    return started


def run_for(app, name, due, **fields):
    run = app.ok("POST", f"/jobs/{name}/run", {"due": due} | fields)
    app.settle()
    return app.get(f"/runs/{run['id']}")


def fail(app, *names):
    for name in names:
        (app.folder / name).touch()


def mend(app, *names):
    for name in names:
        (app.folder / name).unlink()


@pytest.mark.parametrize("us_zone", [NEW_YORK, "US/Eastern"])
@pytest.mark.parametrize("own_zone", ["UTC", "Pacific/Kiritimati"])
def test_two_zones_are_joined_by_date(lite, us_zone, own_zone):
    add(lite, "eu", "0 1 * * *", timezone=BERLIN)
    add(lite, "us", "30 2 * * *", timezone=us_zone)
    add(lite, "load", after=["eu", "us"], timezone=own_zone)
    for name in ("eu", "us"):
        backfill(lite, name, "2029-07-20", "2029-07-22")
    assert log(lite, "load") == [f"07-{day} 07-{day} 07-{day}" for day in (20, 21, 22)]
    first = runs(lite, "load")[0]
    assert at(first["due"]) == at("2029-07-20T02:30-04:00")


def test_a_failed_night_beside_a_frequent_job_shifts_no_later_night(app):
    add(app, "feed", "0 */8 * * *")
    add(app, "eu", "0 1 * * *")
    add(app, "us", "0 2 * * *")
    add(app, "load", after=["feed", "eu", "us"])
    fail(app, "eu-01-03")
    live_until(app, "2030-01-04T23:00Z")
    assert log(app, "load") == ["01-02 01-02 01-02 01-02", "01-04 01-04 01-04 01-04"]
    for name in ("us", "feed", "eu"):
        backfill(app, name, "2029-12-01", "2029-12-10")
    assert log(app, "load")[2:] == [" ".join([f"12-{day:02}"] * 4) for day in range(1, 11)]


def test_moving_a_job_by_two_minutes_changes_no_pairing(app):
    add(app, "a", "59 3 * * *")
    add(app, "b", "0 22 * * *")
    add(app, "load", after=["a", "b"])
    live_until(app, "2030-01-02T12:00Z")
    app.ok("PATCH", "/jobs/a", {"cron": "1 4 * * *"})
    live_until(app, "2030-01-03T23:00Z")
    assert log(app, "load") == [" ".join([f"01-0{day}"] * 3) for day in (1, 2, 3)]


def test_a_firing_under_an_earlier_schedule_is_mended_at_its_own_time(app):
    add(app, "a", "59 3 * * *")
    add(app, "load", after=["a"], period="today")
    fail(app, "a-01-01")
    live_until(app, "2030-01-01T12:00Z")
    app.ok("PATCH", "/jobs/a", {"cron": "1 4 * * *"})
    live_until(app, "2030-01-02T12:00Z")
    mend(app, "a-01-01")
    started = backfill(app, "a", "2029-12-31", "2030-01-01")
    assert [run["due"][5:16] for run in started] == ["12-31T04:01", "01-01T03:59"]
    assert sorted(log(app, "load")) == ["01-01 01-01", "01-02 01-02", "12-31 12-31"]


def test_a_gate_waits_for_the_latest_firing_and_names_it(app):
    app.add("test $(echo $MINUTELY_DUE | cut -c12-13) = 02", name="a", cron="0 2,4 * * *")
    add(app, "report", "10 4 * * *", after=["a"])
    live_until(app, "2030-01-01T05:00Z")
    (run,) = runs(app, "report")
    assert (run["state"], run["cause"], run["waits_for"]) == ("waiting", "gate", [1])
    missing = {"job": 1, "due": "2030-01-01T04:00:00+00:00", "run": 2, "state": "failed"}
    assert run["missing"] == [missing]


def test_missing_shows_the_first_hundred_with_their_present_states(lite):
    lite.add(BLOCK, name="feed", cron="*/10 * * * *")
    lite.add(name="load", cron="15 0 * * *", after=["feed"], period="today")
    lite.tick("2030-01-01T00:15Z")
    lite.wait({"id": 1}, "running")
    (run,) = runs(lite, "load")
    assert run["reason"] == "waits for a success of feed (144 of 144 firings)"
    assert len(run["missing"]) == 100
    shown = [(each["due"][11:16], each["run"], each["state"]) for each in run["missing"][:3]]
    assert shown == [("00:00", None, None), ("00:10", 1, "running"), ("00:20", None, None)]


def test_a_load_needs_all_of_yesterday_and_a_report_all_of_last_month(embed, database):
    app = embed(database, "--history", 2)
    app.settle("2030-01-31T23:30Z")
    add(app, "ingest", "0 */12 * * *")
    add(app, "load", after=["ingest"], period="yesterday")
    add(app, "report", "0 6 1 * *", after=["load"], period="last_month")
    backfill(app, "ingest", "2029-12-31", "2030-01-14")
    backfill(app, "ingest", "2030-01-15T12:00", "2030-01-31")
    app.until(lambda: len(runs(app, "ingest")) <= 2)
    live_until(app, "2030-02-02T03:00Z")
    assert [each["due"] for each in runs(app, "report")[0]["missing"]] == [
        "2030-01-15T12:00:00+00:00"
    ]
    assert log(app, "report") == []
    run_for(app, "ingest", "2030-01-15T00:00")
    assert log(app, "load")[-1] == "01-16 01-15"
    assert log(app, "report") == ["02-01 01-31"]


def test_with_today_a_gate_waits_across_a_clock_change(lite):
    lite.settle("2030-03-30T00:00Z")
    add(lite, "a", "0 2 * * *")
    add(lite, "report", "30 3 * * *", after=["a"], timezone=BERLIN, period="today")
    live_until(lite, "2030-03-31T01:45Z")
    assert states(lite, "report") == [("03-30", "succeeded"), ("03-31", "waiting")]
    live_until(lite, "2030-04-01T02:00Z")
    assert log(lite, "report") == ["03-30 03-30", "03-31 03-31", "04-01 04-01"]


@pytest.mark.parametrize(("day", "hours"), [("2029-03-25", 23), ("2029-10-28", 25)])
def test_a_day_has_as_many_hours_as_its_clock(lite, day, hours):
    add(lite, "feed", "0 * * * *", timezone=BERLIN)
    add(lite, "hourly", after=["feed"], period="this_hour", timezone=BERLIN)
    add(lite, "daily", after=["hourly"], period="today")
    backfill(lite, "feed", day)
    assert (len(log(lite, "hourly")), log(lite, "daily")) == (hours, [f"{day[5:]} {day[5:]}"])


def test_a_step_that_is_switched_off_is_done(app):
    add(app, "a", "0 1 * * *")
    add(app, "off", after=["a"], when="false")
    add(app, "b", "0 2 * * *")
    add(app, "load", after=["off", "b"])
    add(app, "alone", after=["off"], period="today")
    live_until(app, "2030-01-02T03:00Z")
    assert log(app, "load") == ["01-01 01-01", "01-02 01-02"]
    assert [run["cause"] for run in runs(app, "alone")] == ["unneeded"] * 2


def test_a_period_with_no_firing_is_skipped_and_holds_up_nothing_below(app):
    app.settle("2030-01-06T23:00Z")
    add(app, "a", "0 1 * * MON,TUE")
    add(app, "join", after=["a"], period="today")
    add(app, "gate", "0 6 * * *", after=["a"], period="today")
    add(app, "step", after=["gate"])
    add(app, "weekly", after=["step"], period="this_week")
    live_until(app, "2030-01-13T07:00Z")
    assert states(app, "join") == [("01-07", "succeeded"), ("01-08", "succeeded")]
    reason = 'a has no firing in the period "today"'
    assert [run["reason"] for run in runs(app, "gate")] == [None] * 2 + [reason] * 5
    assert log(app, "weekly") == ["01-07 01-08"]


@pytest.mark.parametrize("how", ["retry", "due", "backfill"])
def test_mending_monday_on_wednesday_is_one_step_through_all_levels(app, receivers, how):
    hook = receivers()
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 2 * * *")
    add(app, "join", after=["a", "b"], notify=hook.url)
    add(app, "gate", "0 6 * * *", after=["join"])
    add(app, "step", after=["gate"])
    add(app, "last", after=["step", "a"])
    fail(app, "a-01-01")
    live_until(app, "2030-01-03T12:00Z")
    app.until(lambda: hook.got)
    assert (hook.got[0]["event"], hook.got[0]["run"]["missing"][0]["run"]) == ("skipped", 1)
    assert states(app, "gate")[0] == ("01-01", "skipped")
    mend(app, "a-01-01")
    app.restart()
    if how == "retry":
        app.ok("POST", "/runs/1/retry")
    elif how == "due":
        run_for(app, "a", "2030-01-01")
    else:
        backfill(app, "a", "2030-01-01")
    app.settle()
    assert log(app, "last") == [" ".join([f"01-0{day}"] * 3) for day in (2, 3, 1)]
    assert {run["state"] for name in ("join", "gate") for run in runs(app, name)} == {"succeeded"}


def test_a_skipped_run_comes_back_although_the_history_has_pruned_it(embed):
    app = embed(None, "--history", 1)
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 2 * * *")
    add(app, "gate", "0 6 * * *", after=["a", "b"])
    fail(app, "a-01-01")
    live_until(app, "2030-01-03T12:00Z")
    app.until(lambda: len(app.runs()) == 3)
    mend(app, "a-01-01")
    run_for(app, "a", "2030-01-01")
    assert log(app, "gate")[2:] == ["01-01 01-01 01-01"]


def test_old_firings_are_forgotten_unless_a_run_still_lacks_its_period(embed, database):
    def remembered_months():
        with app.store.read() as db:
            dues = db.query("SELECT due FROM firings WHERE job = 2 ORDER BY due")
        return [time.gmtime(due).tm_mon for (due,) in dues]

    app = embed(database, "--history", 1)
    add(app, "a", "0 1 1 * *")
    add(app, "b", "0 2 1 * *")
    add(app, "join", after=["a", "b"])
    fail(app, "a-10-01")
    live_until(app, "2030-12-02T00:00Z")
    # September is within 100 days, and August is near October, which still lacks its period.
    app.until(lambda: remembered_months() == [8, 9, 10, 11, 12], 10)


def test_a_firing_that_is_missed_or_falls_in_a_pause_is_not_done(app):
    add(app, "feed", "0 6,12,18 * * *")
    add(app, "load", after=["feed"], period="today")
    app.ok("PATCH", "/jobs/feed", {"paused": True})
    app.settle("2030-01-01T07:00Z")
    app.ok("PATCH", "/jobs/feed", {"paused": False})
    app.settle("2030-01-01T19:00Z")
    missing = [(each["due"][11:13], each["state"]) for each in runs(app, "load")[0]["missing"]]
    assert missing == [("06", None), ("12", "skipped")]


def test_an_interval_keeps_its_firings_through_a_pause(lite):
    lite.settle("2029-12-31T19:00:30Z")
    add(lite, "feed", "@every 5h")
    add(lite, "load", after=["feed"], period="today")
    live_until(lite, "2030-01-02T02:00Z")
    lite.ok("PATCH", "/jobs/feed", {"paused": True})
    lite.settle("2030-01-02T03:00Z")
    lite.ok("PATCH", "/jobs/feed", {"paused": False})
    live_until(lite, "2030-01-02T23:30Z")
    assert [run["due"][8:16] for run in runs(lite, "load")] == ["01T20:00", "02T23:00"]
    assert log(lite, "load") == ["01-01 01-01", "01-02 01-02"]


def test_a_new_follower_sees_the_runs_that_came_before_it(app):
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 5 * * *")
    live_until(app, "2030-01-02T03:00Z")
    add(app, "join", after=["a", "b"])
    app.ok("POST", "/runs/1/retry")
    live_until(app, "2030-01-02T06:00Z")
    assert log(app, "join") == ["01-02 01-02"], "a had no follower then, and so set no variable"
    assert states(app, "join") == [("01-02", "succeeded")], "the first day was before the join"
    assert run_for(app, "join", "2030-01-01")["state"] == "succeeded"
    assert log(app, "join")[1] == "01-01 01-01"


def test_a_run_that_was_asked_for_waits_a_day_and_is_not_doubled(app):
    add(app, "a", "0 1 * * *")
    add(app, "join", after=["a"], period="today")
    (asked,) = backfill(app, "join", "2029-06-01")
    assert run_for(app, "join", "2029-06-01")["id"] == asked["id"]
    live_until(app, "2030-01-02T00:00Z")
    assert states(app, "join")[0] == ("06-01", "waiting")
    live_until(app, "2030-01-02T00:01Z")
    assert states(app, "join")[0] == ("06-01", "skipped")
    assert run_for(app, "join", "2029-06-01", force=True)["state"] == "succeeded"
    assert [run["id"] for run in app.get("/runs?job=join") if run["date"] < "2030"] == [asked["id"]]


def test_a_period_runs_again_once_all_that_it_needs_has(app):
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 2 * * *")
    add(app, "join", after=["a", "b"])
    add(app, "gate", "0 6 * * *", after=["a"])
    live_until(app, "2030-01-01T07:00Z")
    counts = []
    for name in ("a", "a", "b", "b", "join"):
        backfill(app, name, "2030-01-01")
        counts.append(len(log(app, "join")))
    assert (counts, len(log(app, "gate"))) == ([1, 1, 2, 2, 3], 1)


def test_a_firing_that_runs_again_and_fails_is_no_longer_done(lite):
    add(lite, "a", "0 1 * * *")
    add(lite, "gate", "0 6 * * *", after=["a"])
    live_until(lite, "2030-01-01T02:00Z")
    fail(lite, "a-01-01")
    backfill(lite, "a", "2030-01-01")
    live_until(lite, "2030-01-01T07:00Z")
    assert states(lite, "gate") == [("01-01", "waiting")]


def test_a_firing_is_done_when_all_its_shards_are(app):
    app.add("test -e mended -o $MINUTELY_SHARD != 1", name="a", cron="0 1 * * *", shards=3)
    add(app, "join", after=["a"], period="today")
    live_until(app, "2030-01-01T02:00Z")
    (missing,) = runs(app, "join")[0]["missing"]
    assert (app.get(f"/runs/{missing['run']}")["shard"], missing["state"]) == (1, "failed")
    fail(app, "mended")
    app.ok("POST", "/flows/1/retry")
    app.settle()
    assert log(app, "join") == ["01-01"]


def test_a_pipeline_can_be_tried_by_hand_and_that_counts_for_no_period(app):
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 2 * * *")
    add(app, "join", after=["a", "b"])
    add(app, "monthly", after=["join"], period="this_month")
    add(app, "gate", "0 6 * * *", after=["a"])
    app.wait(app.fire("a"))
    assert runs(app, "join") == []
    app.fire("b")
    app.settle()
    assert (log(app, "join"), log(app, "monthly")) == (["01-01 01-01 01-01"], ["01-01 01-01"])
    fail(app, "a-01-01")
    live_until(app, "2030-01-01T07:00Z")
    assert (len(log(app, "join")), log(app, "gate")) == (1, [])


@pytest.mark.parametrize("by_hand", ["a", "step"])
def test_a_run_by_hand_mends_todays_failed_step(app, by_hand):
    add(app, "a", "0 1 * * *")
    add(app, "step", after=["a"])
    add(app, "gate", "0 6 * * *", after=["step"])
    fail(app, "step-01-01")
    live_until(app, "2030-01-01T09:00Z")
    mend(app, "step-01-01")
    assert app.fire(by_hand)["due"] == "2030-01-01T01:00:00+00:00"
    app.settle()
    assert (log(app, "step"), log(app, "gate")) == (["01-01 01-01"], ["01-01 01-01"])


def test_a_step_is_run_for_a_date_with_that_dates_variables(app):
    add(app, "a", "0 1 * * *", timezone=NEW_YORK)
    add(app, "step", after=["a"])
    fail(app, "a-01-02")
    live_until(app, "2030-01-03T12:00Z")
    assert run_for(app, "step", "2030-01-01")["due"] == "2030-01-01T01:00:00-05:00"
    refused = app.request("POST", "/jobs/step/run", {"due": "2030-01-02"})
    assert (refused.status, "run 3 of a has not succeeded" in refused.json["error"]) == (409, True)
    run_for(app, "step", "2030-01-02", force=True)
    backfill(app, "step", "2029-12-30", "2029-12-31")
    assert log(app, "step")[2:] == ["01-01 01-01", "01-02", "12-30", "12-31"]


@pytest.mark.parametrize(
    ("name", "due", "status", "words"),
    [
        ("twice", "2029-12-01", 400, "2029-12-01T01:00:00+00:00, 2029-12-01T13:00:00+00:00"),
        ("twice", "2029-12-01T02:00", 400, "is not the due time of one firing"),
        ("twice", "2030-01-01T01:00", 400, "still to fire"),
        ("twice", "soon", 400, "is no time"),
        ("mondays", "2029-12-01", 400, "has no firing on 2029-12-01"),
        ("manual", "2029-12-01", 409, "has no times of its own"),
    ],
)
def test_a_due_time_that_names_no_past_firing_is_refused(lite, name, due, status, words):
    add(lite, "twice", "0 1,13 * * *")
    add(lite, "mondays", "0 1 * * MON")
    add(lite, "manual", "@manual")
    reply = lite.request("POST", f"/jobs/{name}/run", {"due": due})
    assert (reply.status, lite.runs()) == (status, [])
    assert words in reply.json["error"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"after": ["a"], "period": "latest"}, "is for a job with a cron"),
        ({"after": ["a"], "period": {"a": "latest"}}, "is for a job with a cron"),
        ({"after": ["a"], "period": {"b": "today"}}, "not in after"),
        ({"after": ["a"], "period": {"a": "today", "1": "yesterday"}}, "named twice"),
        ({"cron": "@daily", "period": "today"}, "give after"),
        ({"after": ["b"], "period": "last_month"}, "over 12,000 firings of b"),
        ({"after": ["a"], "period": "today", "on": "failure"}, 'must be "success"'),
    ],
)
def test_a_period_that_cannot_hold_is_refused(lite, fields, words):
    add(lite, "a", "@daily")
    add(lite, "b", "* * * * *")
    reply = lite.request("POST", "/jobs", {"exec": "true"} | fields)
    assert reply.status == 400
    assert words in reply.json["error"]


def test_an_edit_of_the_followed_job_cannot_pass_the_limit_either(lite):
    add(lite, "a", "*/5 * * * *")
    add(lite, "report", after=["a"], period="last_month")
    reply = lite.request("PATCH", "/jobs/a", {"cron": "* * * * *"})
    assert (reply.status, "report would need over" in reply.json["error"]) == (400, True)


def test_joins_go_fifty_levels_deep(lite):
    def join(level):
        return {"name": f"j{level}", "exec": "true", "after": [f"j{level - 1}"], "period": "today"}

    add(lite, "j0", "0 1 * * *")
    lite.ok("POST", "/jobs", [join(level) for level in range(1, 51)])
    assert lite.request("POST", "/jobs", join(51)).status == 400
    live_until(lite, "2030-01-01T01:00Z")
    assert states(lite, "j50") == [("01-01", "succeeded")]


def test_a_waiting_run_follows_edits_and_a_skipped_one_stays(app):
    add(app, "a", "0 1 * * *")
    add(app, "b", "0 2 * * *")
    add(app, "join", after=["a", "b"], period={"a": "today"})
    app.ok("PATCH", "/jobs/b", {"paused": True})
    live_until(app, "2030-01-02T03:00Z")
    app.ok("PATCH", "/jobs/a", {"name": "z"})
    assert app.ok("PATCH", "/jobs/join", {"after": ["z"]})["period"] == {"z": "today"}
    app.settle()
    assert states(app, "join") == [("01-01", "skipped"), ("01-02", "succeeded")]


def test_a_run_whose_period_gets_another_length_is_skipped(lite):
    add(lite, "a", "0 1,13 * * *")
    add(lite, "join", after=["a"], period="today")
    live_until(lite, "2030-01-01T02:00Z")
    lite.ok("PATCH", "/jobs/join", {"period": "this_hour"})
    live_until(lite, "2030-01-01T14:00Z")
    assert [run["state"] for run in runs(lite, "join")] == ["skipped", "succeeded"]


def test_a_run_that_waits_for_its_period_holds_up_no_other(lite):
    add(lite, "a", "0 1 * * *")
    add(lite, "gate", "0 6 * * *", after=["a"])
    backfill(lite, "gate", "2029-06-01", "2029-06-02")
    backfill(lite, "a", "2029-06-02")
    live_until(lite, "2030-01-01T07:00Z")
    assert log(lite, "gate") == ["06-02 06-02", "01-01 01-01"]
    assert lite.wait(lite.fire("gate"))["state"] == "succeeded"


def test_flows_are_found_by_date(app):
    add(app, "a", "0 1 * * *", timezone=BERLIN)
    add(app, "join", after=["a"], period="yesterday")
    backfill(app, "a", "2029-07-01", "2029-07-02")
    found = [(flow["name"], flow["date"]) for flow in app.get("/flows?date=2029-07-02")]
    assert sorted(found) == [("a", "2029-07-02"), ("join", "2029-07-02")]
    assert app.request("GET", "/flows?date=monday").status == 400


@pytest.mark.parametrize("overlap", ["skip", "replace"])
def test_flows_that_are_retried_during_a_backfill_wait_their_turn(app, overlap):
    note = "echo {} $MINUTELY_DUE_DATE >> ran".format
    app.add(note("a"), name="a", cron="0 1 * * *", overlap=overlap)
    app.add(f"test -e mended && {BLOCK} && {note('b')}", name="b", after=["a"])
    app.add(note("c"), name="c", after=["b"])
    failed = backfill(app, "a", "2029-05-01", "2029-05-02")
    fail(app, "mended")
    going = app.ok("POST", "/jobs/a/backfill", {"from": "2029-06-01", "to": "2029-06-02"})
    app.wait(going[0])
    for first in failed:
        assert app.get(f"/flows/{first['flow']}")["can_retry"] is True
        flow = app.ok("POST", f"/flows/{first['flow']}/retry")
        assert (flow["state"], flow["can_retry"]) == ("waiting", False)
    assert len(app.get("/flows?state=waiting")) == 3
    fail(app, "go")
    app.settle()
    order = [line.replace(" 2029", "") for line in lines(app.folder / "ran")[2:]]
    assert order == [
        *("a-06-01", "b-06-01", "c-06-01"),
        *("b-05-01", "c-05-01", "b-05-02", "c-05-02"),
        *("a-06-02", "b-06-02", "c-06-02"),
    ]
    assert {flow["state"] for flow in app.get("/flows")} == {"succeeded"}


def test_a_step_of_an_older_flow_that_starts_after_a_failure_by_hand_is_a_recovery(app, receivers):
    hook = receivers()
    app.add(BLOCK, name="a")
    app.add("test -e go", name="step", after=["a"], notify=hook.url)
    first = app.wait(app.fire("a"), "running")
    assert app.wait(app.fire("step"))["state"] == "failed"
    app.now += 1
    fail(app, "go")
    assert app.states(first)["step"] == "succeeded"
    app.until(lambda: len(hook.got) == 2)
    assert (app.get("/jobs/step")["failing"], hook.events()) == (False, ["failure", "recovery"])


def test_a_cancelled_run_stays_cancelled_until_it_is_retried(lite):
    add(lite, "a", "0 1 * * *")
    add(lite, "b", "0 2 * * *")
    add(lite, "join", after=["a", "b"], shards=2, when="a != ''")
    live_until(lite, "2030-01-01T01:00Z")
    (run,) = runs(lite, "join")
    lite.ok("POST", f"/runs/{run['id']}/cancel")
    live_until(lite, "2030-01-01T03:00Z")
    assert states(lite, "join") == [("01-01", "cancelled")]
    lite.ok("POST", f"/flows/{run['flow']}/retry")
    lite.settle()
    assert log(lite, "join") == ["01-01 01-01 01-01"] * 2


def test_a_flow_that_lacks_its_period_can_be_forced_and_takes_what_there_is(lite):
    add(lite, "a", "0 1 * * *")
    add(lite, "b", "0 2 * * *")
    add(lite, "join", after=["a", "b"])
    add(lite, "step", after=["join"])
    fail(lite, "a-01-01")
    live_until(lite, "2030-01-01T03:00Z")
    flow = runs(lite, "join")[0]["flow"]
    assert lite.request("POST", f"/flows/{flow}/retry").status == 409
    lite.ok("POST", f"/flows/{flow}/retry", {"force": True})
    lite.settle()
    mend(lite, "a-01-01")
    run_for(lite, "a", "2030-01-01")
    assert (log(lite, "join"), log(lite, "step")) == (["01-01 01-01"], ["01-01 01-01"])
    assert run_for(lite, "step", "2030-01-01")["vars"] == {"b": "01-01", "join": "01-01"}


def test_a_join_takes_a_new_success_of_a_job_without_a_schedule_for_each_day(app):
    add(app, "a", "0 1 * * *")
    add(app, "upload", "@manual")
    add(app, "join", after=["a", "upload"])
    app.fire("upload")
    live_until(app, "2030-01-02T03:00Z")
    anything = {"job": 2, "due": None, "run": None, "state": None}
    assert [run["missing"] for run in runs(app, "join")] == [[], [anything]]
    app.fire("upload")
    app.settle()
    assert log(app, "join") == ["01-01 01-01 01-01", "01-02 01-02 01-02"]


def test_a_gate_goes_on_when_the_clock_is_set_back(lite):
    add(lite, "a", "0 1 * * *")
    add(lite, "gate", "0 6 * * *", after=["a"])
    live_until(lite, "2030-01-03T12:00Z")
    lite.ok("PATCH", "/jobs/a", {"cron": "0 2 * * *"})
    lite.settle("2030-01-02T00:00Z")
    live_until(lite, "2030-01-02T07:00Z")
    assert log(lite, "gate")[3:] == ["01-02 01-02"]
    assert runs(lite, "a")[-1]["due"] == "2030-01-02T02:00:00+00:00"


def test_deleting_a_pipeline_leaves_no_run_waiting_and_no_firing(app):
    add(app, "a", "0 1,2 * * *")
    add(app, "join", after=["a"], period="today")
    live_until(app, "2030-01-01T01:00Z")
    app.ok("DELETE", "/jobs", {"id": [1, 2]})
    assert [run["state"] for run in app.runs()] == ["succeeded", "cancelled"]
    with app.store.read() as db:
        assert db.value("SELECT COUNT(*) FROM firings") == 0


def test_the_flow_of_a_run_that_comes_back_and_is_skipped_at_once_has_ended(app):
    add(app, "a", "0 1 * * *")
    add(app, "off", after=["a"], when="false")
    add(app, "gate", "0 6 * * *", after=["a"])
    fail(app, "a-01-01")
    live_until(app, "2030-01-02T07:00Z")
    app.ok("PATCH", "/jobs/gate", {"paused": True})
    mend(app, "a-01-01")
    run_for(app, "a", "2030-01-01")
    assert runs(app, "gate")[0]["cause"] == "paused"
    assert all(flow["ended"] for flow in app.get("/flows"))
    assert app.get("/stats")["today"]["flows"] == {"succeeded": 3, "skipped": 1}
