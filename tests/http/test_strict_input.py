"""Nothing that a caller sends is ignored, and a refusal helps."""

import json
import re

import pytest

JOB = {"cron": "@manual", "exec": "true"}
BODIES = {
    "POST /jobs": JOB,
    "PUT /jobs": [JOB | {"name": "new"}],
    "PUT /jobs/1": JOB,
    "PATCH /jobs/1": {"paused": True},
    "POST /jobs/1/backfill": {"from": "2029-01-01", "to": "2029-01-01"},
    "PATCH /runs/1": {"priority": 3},
    "PATCH /nodes/here": {"enabled": False},
    "PUT /groups/g": {"limit": 5},
}


def everything(app):
    return [app.get(path) for path in ("/jobs", "/runs", "/groups")], app.get("/nodes")[0][
        "enabled"
    ]


def every_call(app):
    for template, methods in app.get("/openapi.json")["paths"].items():
        path = template.replace("{id}", "1")
        path = re.sub(r"\{\w+\}", "here" if path.startswith("/nodes") else "g", path)
        yield from (
            (method.upper(), path) for method in methods if path != "/" and method != "parameters"
        )


@pytest.fixture
def busy(lite):
    """It has a job, a group and a queued run, for any call to act on."""
    lite.ok("PUT", "/groups/g", {"limit": 0})
    lite.fire(lite.add(name="x", cron="@yearly", group="g"))
    return lite


def test_every_call_refuses_an_unknown_query_parameter(busy):
    before, calls = everything(busy), list(every_call(busy))
    assert len(calls) > 25
    for method, path in calls:
        body = b"@daily true\n" if path == "/crontab" else BODIES.get(f"{method} {path}")
        reply = busy.request(method, f"{path}?colour=red", body)
        assert (method, path, reply.status) == (method, path, 400)
        assert (path, reply.json["field"]) == (path, "colour")
    assert everything(busy) == before


def test_every_write_refuses_a_field_that_it_would_not_read(busy):
    before = everything(busy)
    for method, path in every_call(busy):
        if method != "GET" and path != "/crontab":
            body = BODIES.get(f"{method} {path}", {})
            body = (
                [body[0] | {"colour": "red"}]
                if isinstance(body, list)
                else body | {"colour": "red"}
            )
            assert (method, path, busy.request(method, path, body).status) == (method, path, 400)
    assert everything(busy) == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/jobs/x/run?at=2031-01-01T00:00:00Z", None),
        ("POST", "/jobs?dry_run=true", JOB),
        ("PUT", "/jobs/x?dry_run=true", JOB),
        ("PATCH", "/jobs/x?dry_run=true", {"paused": True}),
        ("DELETE", "/jobs/x?dry_run=true", None),
        ("DELETE", "/jobs?id=1&id=2", None),
        ("GET", "/runs?state=failed&state=queued", None),
        ("PUT", "/jobs?dryrun=true", [JOB | {"name": "new"}]),
        ("POST", "/jobs", JOB | {"retries": 2.5}),
        ("POST", "/jobs", b'{"cron": "@daily", "exec": '),
        ("POST", "/jobs", b'{"cron": "@daily", "exec": "\xff"}'),
    ],
)
def test_what_cannot_be_honoured_is_refused(busy, method, path, body):
    before = everything(busy)
    reply = busy.request(method, path, body)
    assert (reply.status, reply.json["code"]) == (400, "invalid")
    assert everything(busy) == before


def test_a_dry_run_is_never_applied(busy):
    before = everything(busy)
    busy.request("PUT", "/jobs?dry_run=true", [JOB | {"name": "x"}, JOB | {"name": "new"}])
    assert everything(busy) == before


@pytest.mark.parametrize(
    "call", ["POST /jobs", "PUT /jobs/x", "PUT /jobs/new", "PATCH /jobs/x", "PUT /jobs"]
)
def test_a_description_of_ones_own_is_pointed_to_note(busy, call):
    body = JOB | {"description": "mine"}
    reply = busy.request(*call.split(), [body | {"name": "x"}] if call == "PUT /jobs" else body)
    assert (reply.status, reply.json.get("field")) == (400, "description")
    assert "note" in reply.json["error"]


def test_a_note_is_kept_and_an_answer_can_be_sent_back(app):
    job = app.add(cron="@daily", note="Ask Ana first.\nÜber Nacht.")
    assert job["note"] == "Ask Ana first.\nÜber Nacht."
    assert app.ok("PUT", "/jobs/1", job) == job


def test_a_whole_number_may_have_a_fraction_of_zero(busy):
    job = busy.add(retries=2.0, priority=-3.0, shards=4.0, after=[1.0])
    assert (
        json.dumps([job[field] for field in ("retries", "priority", "shards", "after")])
        == "[2, -3, 4, [1]]"
    )
    assert busy.ok("PATCH", "/jobs/x", {"retries": 1e1})["retries"] == 10
    assert busy.ok("PATCH", "/runs/1", {"priority": 7.0})["priority"] == 7
    assert busy.ok("PUT", "/groups/other", {"limit": 2.0})["limit"] == 2


@pytest.mark.parametrize(
    ("field", "meant"), [("timout", "timeout"), ("retrys", "retries"), ("command", "exec")]
)
def test_a_near_miss_gets_a_hint(lite, field, meant):
    assert meant in lite.request("POST", "/jobs", JOB | {field: 1}).json["error"]


@pytest.mark.parametrize("field", ["url", "owner", "zzz", "image"])
def test_a_far_miss_gets_no_guess(lite, field):
    error = lite.request("POST", "/jobs", JOB | {field: 1}).json["error"]
    assert field in error
    assert not re.search(r'"(overlap|on|after|when|note|name|user|exec|timezone|nodes)"', error)


@pytest.mark.parametrize("field", ["name", "project", "group", "nodes"])
@pytest.mark.parametrize(
    ("text", "point"), [("👩\u200d💻 backup", "200D"), ("a\u00a0b", "00A0"), ("a\u200bb", "200B")]
)
def test_an_invisible_character_is_kept_or_named(lite, field, text, point):
    reply = lite.request("POST", "/jobs", JOB | {field: text})
    if reply.status == 201:
        assert reply.json[field] in (text, [text], "a b", ["a b"])
    else:
        assert (reply.status, f"U+{point}" in reply.json["error"]) == (400, True), reply


def test_the_command_line_refuses_what_the_api_refuses(daemon):
    refused = daemon.cli("add", "@daily", "true", "--set", "description=mine")
    assert (refused.returncode, "note" in refused.stderr) == (1, True)
    assert daemon.cli("add", "0 0 * * friday", "true", "--set", "retries=2.0").returncode == 0
    assert [job["retries"] for job in daemon.get("/jobs")] == [2]
