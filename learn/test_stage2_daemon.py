"""Tests of stage 2, written to be read. Run them with `pytest learn`."""

import time
from datetime import UTC, datetime

import pytest
import stage2_daemon as daemon


@pytest.fixture
def client():
    """Give a test a client that calls the app without a network, and clean up after the test."""
    yield daemon.app.test_client()
    daemon.jobs.clear()
    daemon.scheduler.remove_all_jobs()


def test_a_new_job_is_listed(client):
    reply = client.post("/jobs", json={"cron": "* * * * *", "exec": "true"})
    assert reply.status_code == 201
    assert client.get("/jobs").json == [reply.json]


def test_a_deleted_job_is_neither_listed_nor_scheduled(client):
    job = client.post("/jobs", json={"cron": "* * * * *", "exec": "true"}).json
    assert client.delete(f"/jobs/{job['id']}").status_code == 204
    assert client.get("/jobs").json == []
    assert daemon.scheduler.get_jobs() == []


def test_deleting_an_unknown_job_is_an_error(client):
    assert client.delete("/jobs/999").status_code == 404


# pytest runs this test once for each row of the table.
@pytest.mark.parametrize(
    ("cron", "reason"),
    [
        ("* * * * * *", "at most once a minute"),
        ("*/10 * * * * *", "at most once a minute"),
        ("0,30 * * * * *", "at most once a minute"),
        ("@every 30s", "five fields"),
        ("61 * * * *", "61"),
        ("0 9 * * 1", "weekdays as names"),
        ("0 9 13 * fri", "not both"),
        ("0 0 1 jan-jun/2 *", "plain range"),
        ("0 0 30 2 *", "never comes"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_reason(client, cron, reason):
    reply = client.post("/jobs", json={"cron": cron, "exec": "true"})
    assert reply.status_code == 400
    assert reason in reply.json["error"]
    assert client.get("/jobs").json == []


def test_a_web_page_cannot_add_a_job(client):
    job = {"cron": "* * * * *", "exec": "true"}
    reply = client.post("/jobs", json=job, headers={"Origin": "https://example.com"})
    assert reply.status_code == 403


def test_a_weekly_job_is_due_on_its_weekday():
    # We pass the time in, so the test need not wait for Sunday.
    tuesday = datetime(2030, 1, 1, tzinfo=UTC)
    sunday_morning = datetime(2030, 1, 6, 9, 30, tzinfo=UTC)
    trigger = daemon.parse_schedule("30 9 * * sun")
    assert trigger.get_next_fire_time(None, tuesday) == sunday_morning


def test_a_job_really_runs(client, tmp_path):
    proof = tmp_path / "proof"
    second = (datetime.now(UTC).second + 3) % 60
    client.post("/jobs", json={"cron": f"{second} * * * * *", "exec": f"touch '{proof}'"})
    # Wait for the file and not for a fixed time, so that a slow machine passes too.
    deadline = time.monotonic() + 70
    while not proof.exists():
        assert time.monotonic() < deadline, "the job did not run"
        time.sleep(0.1)
