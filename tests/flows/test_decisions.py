"""The pure decisions of workflows, as tables."""

import math
from datetime import date

import pytest
from harness import at

from minutely.flows import branches, dates, needs, timetable
from minutely.flows.branches import Parent
from minutely.flows.needs import Decision, Progress
from minutely.flows.timetable import Source, Stretch
from minutely.schedule import rules, times
from minutely.store.rows import Job, Run, Variable
from minutely.store.spec import Spec

ENDINGS = {
    "succeeded": ("succeeded", None),
    "failed": ("failed", "exit"),
    "timed_out": ("timed_out", "timeout"),
    "lost": ("lost", "crash"),
    "cancelled": ("cancelled", "request"),
    "blocked": ("skipped", "blocked"),
    "missed": ("skipped", "missed"),
    "paused": ("skipped", "paused"),
    "off": ("skipped", "condition"),
}


def parents(endings):
    def parent(state, cause):
        return Parent("above", Run(1, 1, 1, 1, "manual", 0, "UTC", state=state, cause=cause))

    return [parent(*ENDINGS[name]) for name in endings.split()]


def job(**fields):
    return Job(2, Spec(exec="true", **fields))


@pytest.mark.parametrize(
    ("fields", "endings", "cause"),
    [
        ({}, "succeeded succeeded", None),
        ({}, "succeeded off", None),
        ({}, "off off", "unneeded"),
        ({}, "succeeded failed", "blocked"),
        ({}, "timed_out", "blocked"),
        ({}, "missed", "blocked"),
        ({}, "lost", "blocked"),
        ({}, "cancelled", "blocked"),
        ({}, "blocked", "blocked"),
        ({}, "succeeded paused", "paused"),
        ({}, "paused failed", "blocked"),
        ({"on": "failure"}, "succeeded failed", None),
        ({"on": "failure"}, "blocked", None),
        ({"on": "failure"}, "succeeded", "unneeded"),
        ({"on": "failure"}, "paused", "unneeded"),
        ({"on": "always"}, "failed paused off", None),
        ({"when": "rows > 1"}, "succeeded", None),
        ({"when": "rows > 2"}, "succeeded", "condition"),
        ({"when": "rows > 2"}, "failed", "blocked"),
        ({"when": "rows > 2"}, "", "condition"),
        ({"when": "ghost"}, "succeeded", "condition_error"),
        ({"paused": True}, "succeeded", "paused"),
        ({"paused": True, "when": "false"}, "succeeded", "condition"),
        ({"paused": True}, "", None),
    ],
)
def test_which_step_runs(fields, endings, cause):
    variables = {"rows": Variable(1, 1, "2", 0)}
    obstacle = branches.obstacle(job(**fields), parents(endings), variables, [])
    assert (obstacle and obstacle.cause) == cause


@pytest.mark.parametrize(
    ("others", "cause"),
    [([], None), ([None, "else", "false"], None), (["false", "true"], "condition")],
)
def test_else_runs_if_no_other_branch_does(others, cause):
    siblings = [job(when=when) for when in others]
    obstacle = branches.obstacle(job(when="else"), parents("succeeded"), {}, siblings)
    assert (obstacle and obstacle.cause) == cause


@pytest.mark.parametrize(
    ("progress", "decision"),
    [
        ([Progress(succeeded=24), Progress(succeeded=1)], Decision.RUN),
        ([Progress(succeeded=1), Progress(switched_off=1)], Decision.RUN),
        ([Progress(missing=1, succeeded=23), Progress(succeeded=1)], Decision.WAIT),
        ([Progress(missing=1), Progress(switched_off=1)], Decision.WAIT),
        ([Progress(missing=1), Progress()], Decision.SKIP_AS_EMPTY),
        ([Progress(switched_off=2), Progress(switched_off=1)], Decision.SKIP_AS_SWITCHED_OFF),
    ],
)
def test_what_a_run_does_about_its_period(progress, decision):
    assert needs.decide(progress) is decision


@pytest.mark.parametrize(
    ("word", "day", "first", "last"),
    [
        ("today", "2030-03-01", "2030-03-01", "2030-03-01"),
        ("yesterday", "2028-03-01", "2028-02-29", "2028-02-29"),
        ("this_week", "2030-01-06", "2029-12-31", "2030-01-06"),
        ("this_week", "2030-01-07", "2030-01-07", "2030-01-13"),
        ("last_week", "2030-01-07", "2029-12-31", "2030-01-06"),
        ("this_month", "2030-12-31", "2030-12-01", "2030-12-31"),
        ("last_month", "2030-01-31", "2029-12-01", "2029-12-31"),
        ("last_month", "2030-03-31", "2030-02-01", "2030-02-28"),
    ],
)
def test_which_dates_a_word_names(word, day, first, last):
    period = dates.period_named(word, 0, date.fromisoformat(day))
    assert (str(period.first_date()), str(period.last_date())) == (first, last)


def table(cron, zone="UTC"):
    return timetable.of_schedules(zone, (Stretch(-math.inf, math.inf, rules.parse(cron, zone)),))


@pytest.mark.parametrize(
    ("sources", "day", "due"),
    [
        ([("0 * * * *", "UTC", "today")], "2030-01-07", "2030-01-07T23:00"),
        ([("0 * * * *", "UTC", "yesterday")], "2030-01-07", "2030-01-06T23:00"),
        ([("0 23 * * *", "America/New_York", "today")], "2030-01-07", "2030-01-08T04:00"),
        ([("0 1 * * *", "UTC", "this_month")], "2030-02-01", "2030-02-28T01:00"),
        ([("0 1 * * *", "UTC", "this_month")], "2030-02-02", None),
        ([("0 1 * * MON", "UTC", "today"), ("0 2 * * *", "UTC", "today")], "2030-01-08", None),
        (
            [("0 1 * * THU", "UTC", "this_week"), ("0 2 * * *", "UTC", "today")],
            "2030-01-07",
            "2030-01-10T01:00",
        ),
    ],
)
def test_when_a_join_is_due(sources, day, due):
    followed = tuple(Source(table(cron, zone), word) for cron, zone, word in sources)
    join = timetable.of_join("UTC", followed)
    found = list(join.on_dates(date.fromisoformat(day), date.fromisoformat(day)))
    assert [times.iso(each.due)[:16] for each in found] == ([due] if due else [])
    for firing in found:
        assert firing in join.between(firing.due, firing.due + 1)


def test_an_hour_goes_by_real_time_also_in_a_zone_that_is_half_an_hour_off():
    hour = dates.period_named("last_hour", at("2030-01-01T10:10Z"), date.min)
    firings = timetable.firings_in(table("0,45 * * * *", "Asia/Kolkata"), hour)
    assert [times.iso(each.due)[11:16] for each in firings] == ["09:15", "09:30"]
