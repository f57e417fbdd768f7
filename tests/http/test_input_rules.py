"""Empty filters, values that are written as text, and deletes that name a revision."""

import pytest

CALL = {"cron": "@manual", "http": "http://127.0.0.1/"}


def test_every_empty_query_parameter_is_refused(lite):
    lite.add()
    tried = 0
    for template, operations in lite.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            for parameter in operation["parameters"]:
                if parameter["in"] == "query":
                    path = f"{template.replace('{id}', '1')}?{parameter['name']}="
                    reply = lite.request(method.upper(), path)
                    assert (path, reply.status) == (path, 400)
                    assert (path, reply.json["field"]) == (path, parameter["name"])
                    tried += 1
    assert tried > 40
    assert len(lite.get("/jobs")) == 1


def test_a_number_or_a_boolean_may_be_written_as_text(lite):
    given = {"retries": "2", "priority": "-3.0", "shards": "4", "paused": "true"}
    given |= {"failover": "False", "timeout": "1e2", "note": "2", "exec": "true"}
    expected = {"retries": 2, "priority": -3, "shards": 4, "paused": True}
    expected |= {"failover": False, "timeout": 100, "note": "2", "exec": "true"}
    assert lite.add(**given).items() >= expected.items()
    assert lite.ok("PUT", "/groups/g", {"limit": "0"})["limit"] == 0
    run = lite.fire(lite.add(group="g"), rows="7")
    assert run["vars"] == {"rows": "7"}
    assert lite.ok("PATCH", f"/runs/{run['id']}", {"priority": "7"})["priority"] == 7
    assert lite.ok("PATCH", "/nodes/here", {"enabled": "false"})["enabled"] is False


def test_other_text_is_no_number_or_boolean(lite):
    lite.add()
    for field, text in [
        ("retries", "2.5"),
        ("retries", "two"),
        ("retries", ""),
        ("retries", "null"),
        ("retries", "true"),
        ("retries", "101"),
        ("paused", "1"),
        ("paused", "no"),
        ("timeout", "true"),
    ]:
        reply = lite.request("PATCH", "/jobs/1", {field: text})
        assert (text, reply.status, reply.json["field"]) == (text, 400, field)


def test_a_call_shows_its_timeout_and_can_be_sent_back(app):
    job = app.ok("POST", "/jobs", CALL)
    assert job["timeout"] == 300
    assert app.ok("PUT", "/jobs/1", job) == job
    assert b"timeout" not in app.request("GET", "/export").body
    assert app.ok("PATCH", "/jobs/1", {"http": None, "exec": "true"})["timeout"] is None


def test_a_timeout_that_was_given_is_kept_though_it_is_the_default(lite):
    job = lite.ok("POST", "/jobs", CALL | {"timeout": "5m"})
    assert lite.ok("PUT", "/jobs/1", job) == job
    assert lite.ok("PATCH", "/jobs/1", {"http": None, "exec": "true"})["timeout"] == 300


def test_a_method_may_be_written_in_any_case(lite):
    job = lite.add(None, http={"url": CALL["http"], "method": "pAtCh"})
    assert job["http"]["method"] == "PATCH"
    refused = lite.request("PATCH", "/jobs/1", {"http": {"method": "fetch"}})
    assert "GET, HEAD, POST" in refused.json["error"]


@pytest.mark.parametrize(
    "call",
    [
        lambda revision: ("DELETE", f"/jobs/1?revision={revision}"),
        lambda revision: ("DELETE", "/jobs/1", {"revision": revision}),
        lambda revision: ("DELETE", f"/jobs?id=1&revision={revision}"),
        lambda revision: ("DELETE", "/jobs", {"id": 1, "revision": revision}),
        lambda revision: ("DELETE", "/jobs", [{"id": 1, "revision": revision}]),
        lambda revision: ("PATCH", "/jobs", [{"id": 1, "revision": revision, "delete": True}]),
    ],
)
def test_a_delete_with_an_old_revision_is_refused(lite, call):
    old = lite.add()
    new = lite.ok("PATCH", "/jobs/1", {"note": "still needed"})
    reply = lite.request(*call(old["revision"]))
    assert (reply.status, reply.json["field"]) == (409, "revision")
    assert lite.get("/jobs") == [new]
    lite.ok(*call(new["revision"]))
    assert lite.get("/jobs") == []


def test_a_delete_of_several_jobs_is_all_or_none(app):
    first, second = app.add(), app.add(name="None")
    items = [{"id": 1, "revision": first["revision"]}, {"id": "None", "revision": "old"}]
    reply = app.request("DELETE", "/jobs", items)
    assert (reply.status, reply.json["item"]) == (409, 1)
    assert app.request("DELETE", "/jobs", {"id": [1, 2], "revision": "old"}).status == 400
    assert app.request("DELETE", "/jobs", {"id": ""}).status == 400
    assert app.get("/jobs") == [first, second]


def test_one_patch_can_edit_some_jobs_and_delete_others(app):
    app.add(name="a")
    app.add(name="b", after=["a"])
    app.add(name="c", after=["b"])
    delete, relink = {"id": "b", "delete": True}, {"id": "c", "after": ["a"]}
    for items, status in [
        ([delete], 409),
        ([relink, delete | {"note": "x"}], 400),
        ([relink, delete | {"delete": False}], 400),
        ([relink, delete | {"id": 9}], 404),
        ([relink, delete, {"id": "b", "note": "x"}], 409),
    ]:
        assert (items, app.request("PATCH", "/jobs", items).status) == (items, status)
    assert app.get("/jobs/c")["after"] == ["b"]
    assert [job["id"] for job in app.ok("PATCH", "/jobs", [delete, relink])] == [2, 3]
    assert [job["name"] for job in app.get("/jobs")] == ["a", "c"]


def test_a_name_may_hold_a_joiner(lite):
    name = "\U0001f469\u200d\U0001f4bb"
    job = lite.add(name=name, project="\u0645\u06cc\u200c\u0631\u0648\u062f")
    assert lite.get(f"/jobs/{name}") == job
