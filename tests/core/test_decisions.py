"""The scheduler's decisions, as tables."""

import pytest
from harness import at

from minutely.core import decisions
from minutely.store.rows import Attempt, Job, Run
from minutely.store.spec import Spec


def job(cron="* * * * *", deleted=None, **fields):
    return Job(1, Spec(exec="true", cron=cron, timezone="UTC", **fields), deleted=deleted)


def run(trigger="schedule", **fields):
    return Run(2, 1, 2, 1, trigger, 0, "UTC", **fields)


RUNNING, QUEUED = run(state="running"), run(state="queued")
FULL = decisions.MAX_WAITING


@pytest.mark.parametrize(
    ("job", "run", "active", "is_behind_replay", "backlog", "expected"),
    [
        (job(), run(), None, False, 0, "START"),
        (job(), run(), RUNNING, False, 0, "SKIP"),
        (job(), run("manual"), RUNNING, False, 0, "SKIP"),
        (job(overlap="wait"), run(), RUNNING, False, 0, "WAIT"),
        (job(overlap="replace"), run(), RUNNING, False, 0, "REPLACE"),
        (job(overlap="allow"), run(), RUNNING, False, 0, "START"),
        # A replay goes in order, and costs no regular firing.
        (job(overlap="allow"), run("backfill"), RUNNING, False, 0, "WAIT"),
        (job(overlap="replace"), run("catchup"), RUNNING, False, 0, "WAIT"),
        (job(), run(), RUNNING, True, 0, "WAIT"),
        (job(overlap="replace"), run(), RUNNING, True, 0, "WAIT"),
        # No later firing could stand in for these.
        (job(), run("manual", inherited={"file": 1}), RUNNING, False, FULL, "WAIT"),
        (job(cron="@at 2030-01-01"), run(), RUNNING, False, 0, "WAIT"),
        (job(overlap="wait"), run(), RUNNING, False, FULL, "BACKLOG_FULL"),
        # A run that cannot start costs a job that wants every firing none of them.
        (job(), run(), QUEUED, False, 0, "SKIP"),
        (job(catchup="all"), run(), QUEUED, False, 0, "WAIT"),
        (job(catchup="all", overlap="replace"), run(), QUEUED, False, 0, "WAIT"),
        (job(catchup="all"), run(), RUNNING, False, 0, "SKIP"),
    ],
)
def test_overlap(job, run, active, is_behind_replay, backlog, expected):
    assert decisions.overlap(job, run, active, is_behind_replay, backlog).name == expected


@pytest.mark.parametrize(
    ("catchup", "seconds_late", "was_down", "minutes_to_run", "last_minute"),
    [
        ("once", 0, False, [0], 0),
        ("once", 190, True, [3], 3),
        ("all", 190, True, [0, 1, 2, 3], 3),
        ("all", 60 * 150, True, list(range(51, 151)), 150),
        ("none", 5, False, [0], 0),
        ("none", 5, True, [], 0),
        ("none", 190, True, [], 3),
    ],
)
def test_catch_up(catchup, seconds_late, was_down, minutes_to_run, last_minute):
    first = int(at("2030-01-01T00:00Z"))
    now = first + seconds_late
    times = decisions.catch_up(job(catchup=catchup).spec, first, now, now if was_down else 0)
    assert times.to_run == [first + 60 * minute for minute in minutes_to_run]
    assert times.last == first + 60 * last_minute


OFTEN_LOST = (Attempt("lost", None, None, None, 0, 0),) * decisions.MAX_FAILOVERS


@pytest.mark.parametrize(
    ("job", "run", "cause", "expected"),
    [
        (job(retries=1), run(), None, "END"),
        (job(), run(), "exit", "END"),
        (job(retries=1), run(), "exit", "RETRY"),
        (job(retries=1), run(), "timeout", "RETRY"),
        (job(retries=1), run(), "shutdown", "RETRY"),
        (job(retries=1), run(retried=1), "exit", "END"),
        (job(retries=1), run(stop_cause="request"), "exit", "END"),
        (job(retries=1, deleted=1), run(), "exit", "END"),
        (job(retries=1), run(), "crash", "END"),
        (job(failover=True), run(), "crash", "FAIL_OVER"),
        (job(failover=True), run(), "lease", "FAIL_OVER"),
        (job(failover=True), run(), "shutdown", "FAIL_OVER"),
        (job(failover=True), run(), "exit", "END"),
        (job(failover=True), run(attempts=OFTEN_LOST), "crash", "END"),
    ],
)
def test_after_an_attempt(job, run, cause, expected):
    assert decisions.after_attempt(job, run, cause).name == expected


@pytest.mark.parametrize(
    ("first_delay", "retried", "expected"),
    [(10, 0, 10), (10, 3, 80), (10, 99, 3600), (7200, 5, 7200), (0, 4, 0)],
)
def test_the_delay_before_a_retry(first_delay, retried, expected):
    assert decisions.retry_delay(job(retry_delay=first_delay).spec, retried) == expected
