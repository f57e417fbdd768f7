"""The rules of alerts, as tables."""

import pytest

from minutely.monitor import decisions, messages, through_apprise
from minutely.monitor.decisions import Result
from minutely.monitor.rows import AlertState
from minutely.store.rows import Job, Run
from minutely.store.spec import Spec

NOW = 1_000_000


def run(flow=1, **fields):
    return Run(flow, 1, flow, 1, "schedule", NOW, "UTC", **fields)


@pytest.mark.parametrize(
    ("state", "cause", "fields", "event"),
    [
        ("succeeded", None, {}, None),
        ("failed", "exit", {}, "failure"),
        ("timed_out", "timeout", {}, "timeout"),
        ("skipped", "overlap", {}, "skipped"),
        ("skipped", "gate", {}, "skipped"),
        ("skipped", "join", {}, "skipped"),
        ("skipped", "missed", {}, "missed"),
        ("skipped", "condition", {}, None),
        ("cancelled", "request", {"first_started": NOW}, None),
        ("cancelled", "replaced", {}, None),
        ("cancelled", "replaced", {"first_started": NOW}, "timeout"),
        ("cancelled", "replaced", {"first_started": NOW, "origin": "manual"}, None),
        ("cancelled", "replaced", {"first_started": NOW, "retried": 1}, "failure"),
        ("cancelled", "replaced", {"first_started": NOW, "retried": 1, "was_moved": True}, None),
    ],
)
def test_the_event_of_a_run_that_has_ended(state, cause, fields, event):
    assert decisions.event_of_end(run(state=state, cause=cause, **fields)) == event


@pytest.mark.parametrize(
    ("troubles", "should_alert"),
    [
        ({}, True),
        ({"timeout": NOW}, True),
        ({"failure": NOW - 3599}, False),
        ({"failure": NOW - 3600}, True),
        ({"failure": NOW + 60}, False),
        ({"failure": NOW + 86400}, True),
    ],
)
def test_each_trouble_alerts_once_an_hour(troubles, should_alert):
    decision = decisions.decide_trouble(AlertState(1, troubles), "failure", firing=7, now=NOW)
    assert (decision.should_alert, decision.state.troubled_firing) == (should_alert, 7)
    assert (decision.state.troubles["failure"] == NOW) == should_alert


@pytest.mark.parametrize(
    ("troubles", "alerted", "should_alert"),
    [
        ({}, [], False),
        ({"failure": 0}, [], True),
        ({"failure": NOW}, [NOW] * 5, True),
        ({"failure": NOW}, [NOW] * 6, False),
        ({"failure": NOW}, [NOW - 3600] + [NOW] * 5, True),
    ],
)
def test_a_recovery_alerts_after_a_trouble_unless_the_job_flaps(troubles, alerted, should_alert):
    decision = decisions.decide_recovery(AlertState(1, troubles, alerted=tuple(alerted)), NOW)
    assert decision.should_alert == should_alert
    assert decision.state.troubles == ({} if should_alert else troubles)


@pytest.mark.parametrize(
    ("flow", "first_started", "failed_flow", "expected"),
    [
        (5, NOW - 9, 5, True),
        (6, NOW - 9, 5, True),
        (4, NOW - 9, 5, False),
        (4, NOW + 9, 5, True),
        (4, NOW + 9, 3, False),
    ],
)
def test_which_success_ends_the_trouble_of_firing_5(flow, first_started, failed_flow, expected):
    job = Job(1, Spec(), failed_at=NOW, failed_flow=failed_flow)
    success = run(flow, first_started=first_started)
    assert decisions.ends_trouble(success, job, AlertState(1, troubled_firing=5)) == expected


@pytest.mark.parametrize(
    ("successes", "seconds", "expected"), [(2, 999, False), (3, 70, False), (3, 71, True)]
)
def test_when_a_run_is_slow(successes, seconds, expected):
    job = Job(1, Spec(), successes=successes, peak_seconds=30)
    assert decisions.is_slow(job, seconds) == expected


@pytest.mark.parametrize(
    ("status", "tries", "age_seconds", "is_ping", "delay"),
    [
        (204, 1, 0, False, None),
        (500, 1, 0, False, 1),
        (500, 4, 7, False, 8),
        (500, 200, 86400, False, 300),
        (500, 200, 86401, False, None),
        (500, 8, 300, True, 128),
        (500, 8, 301, True, None),
        (404, 4, 7, False, 8),
        (404, 5, 15, False, None),
        (302, 5, 15, False, None),
        (408, 5, 15, False, 16),
        (429, 5, 15, False, 16),
    ],
)
def test_when_a_delivery_is_tried_again(status, tries, age_seconds, is_ping, delay):
    result = decisions.result_of_status(status)
    assert decisions.retry_delay(result, tries, age_seconds, is_ping) == delay


def test_a_delivery_that_would_be_a_duplicate_is_not_tried_again():
    assert decisions.retry_delay(Result.UNREPEATABLE, 1, 0, is_ping=False) is None


@pytest.mark.parametrize(
    ("line", "targets", "expected"),
    [
        ("Failed to send JSON POST notification: error=503.", 1, True),
        ("Failed to send JSON POST notification: error=429.", 1, True),
        ("Failed to send JSON POST notification: error=403.", 1, False),
        ("Payload: {'text': 'Failed to send x: error=403.'}", 1, True),
        ("Something that no rule knows", 1, True),
        ("Failed to send ntfy notification: error=503.", 2, False),
        ("A Connection error occurred sending ntfy", 2, True),
    ],
)
def test_which_failures_of_apprise_are_tried_again(line, targets, expected):
    assert through_apprise.is_worth_retrying([line], targets) == expected


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("backup --token=canary", "backup"),
        ("/opt/canary/bin/back-up.sh>canary", "back-up.sh"),
        ("$HOME/bin/backup canary", "backup"),
        ("TOKEN=canary backup", "backup"),
        ("A='x canary y' B=\"x canary $y\" C= backup", "backup"),
        ("PATH=$PATH:/canary curl https://shop.test/?key=canary", "curl"),
        ("cd /canary && make", "cd"),
        ("A=$(echo canary x) backup", None),
        ('A="$(echo " canary ")" backup', None),
        ("A=`echo canary x` backup", None),
        ("A=${B:- canary } backup", None),
        ("A=x\\ canary backup", None),
        ("TOKEN=x/canary", None),
        ("TOKEN=canary; backup", None),
        ("https://shop.test/canary", None),
        (("/bin/backup", "canary"), "backup"),
        (("backup --token=x/canary",), "backup"),
    ],
)
def test_only_the_name_of_the_program_is_taken_from_a_command(command, name):
    assert messages.program_name(command) == name
