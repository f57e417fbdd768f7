"""What counts as too late and as a failure, and how the fields for that are written."""

import pytest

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
