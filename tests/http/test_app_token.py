"""The app's token. A URL that is refused is only ever validated, and never called."""

import re

import pytest
from harness import Api

from minutely.core import app_bounds
from minutely.core.fields import FIELDS
from minutely.errors import Refusal

BASE = "http://shop.invalid:8000/hooks"
# A download takes no token. It needs a ticket, which the app's token cannot get.
OPEN_TO_ALL = {
    "GET /",
    "GET /healthz",
    "GET /static/X",
    "GET /static/fields.js",
    "GET /runs/X/output/download",
}
OPEN_TO_APP = {
    *("GET /jobs", "POST /jobs", "PATCH /jobs", "DELETE /jobs"),
    *("GET /jobs/X", "PUT /jobs/X", "PATCH /jobs/X", "DELETE /jobs/X"),
    *("POST /jobs/X/run", "POST /jobs/X/backfill", "GET /schedule", "GET /openapi.json"),
    *("GET /runs", "GET /runs/X", "POST /runs/X/cancel", "POST /runs/X/retry"),
    *("GET /runs/X/output", "GET /runs/X/output/search"),
}


class App(Api):
    """A daemon as the app's token sees it."""

    def __init__(self, daemon, url):
        self.daemon = daemon
        self.url = url
        self.until = daemon.until

    def send(self, method, path, payload, headers):
        return self.daemon.send(method, path, payload, {"Authorization": "Bearer app"} | headers)

    def job(self, **fields):
        return {"cron": "@manual", "http": self.url} | fields

    def add(self, **fields):
        return self.ok("POST", "/jobs", self.job(**fields))


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture
def open_shop(monkeypatch, embed, site):
    def start(database=None):
        monkeypatch.setenv("MINUTELY_APP_TOKEN", "app")
        url = f"{site.url}/hooks"
        admin = embed(database, "--app-url", f"{url}/", "--app-url", BASE)
        return admin, App(admin, url)

    return start


def calls_of(daemon):
    return {
        f"{method} {re.sub('<.*?>', 'X', rule.rule)}"
        for rule in daemon.app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }


def test_the_app_creates_reads_and_steers_its_own_jobs(open_shop, database, site):
    admin, app = open_shop(database)
    call = {"url": f"{app.url}/remind?to=7", "headers": {"X-App-Key": "canary"}, "body": {"a": 1}}
    job = app.ok("PUT", "/jobs/remind", app.job(http=call, cron="@daily", project="ana", notify=[]))
    assert (job["name"], admin.get("/jobs/1")["name"]) == ("remind", "app:remind")
    assert app.ok("PUT", "/jobs/remind", job) == job == app.ok("PUT", "/jobs/1", job)
    assert app.get("/jobs?name=remind") == app.get("/jobs?project=ana") == [job]

    run = app.wait(app.fire("remind"))
    assert (run["state"], run["name"], run["node"]) == ("succeeded", "remind", None)
    assert (site.paths(), site.calls[0].headers["X-App-Key"]) == (["/hooks/remind?to=7"], "canary")
    assert app.output(run) == b"done"
    assert app.get("/runs?job=remind") == [run] == [app.get("/jobs/remind")["last"]]
    assert app.wait(app.ok("POST", f"/runs/{run['id']}/retry"))["attempts"][0]["node"] is None
    span = {"from": "2029-12-01", "to": "2029-12-02"}
    assert app.wait(app.ok("POST", "/jobs/remind/backfill", span)[0])["state"] == "succeeded"

    assert app.ok("PATCH", "/jobs/remind", {"retries": 2})["name"] == "remind"
    batch = [{"id": "remind", "name": "later"}, app.job(id=None, name="new")]
    assert [each["name"] for each in app.ok("PATCH", "/jobs", batch)] == ["later", "new"]
    app.ok("PATCH", "/jobs", [{"id": "new", "delete": True}])
    app.ok("DELETE", "/jobs/later")
    assert admin.get("/jobs") == []


def test_every_route_is_closed_or_shows_and_changes_nothing_of_others(open_shop, database):
    admin, app = open_shop(database)
    admin.wait(admin.fire(admin.add("echo canary", name="canary", project="p", cron="@daily")))
    before = admin.get("/jobs"), admin.runs()
    bodies = {
        "PUT /jobs/X": app.job(),
        "PATCH /jobs/X": {"paused": True},
        "PATCH /jobs": [{"id": 1, "paused": True}],
        "DELETE /jobs": {"id": 1, "purge": True},
        "POST /jobs/X/backfill": {"from": "2029-12-01", "to": "2029-12-02"},
    }
    for call in sorted(calls_of(admin) - OPEN_TO_ALL):
        method, path = call.replace("X", "1").split()
        reply = app.request(method, path, bodies.get(call))
        assert b"canary" not in reply.body, call
        if call not in OPEN_TO_APP:
            assert (call, reply.status, reply.json["code"]) == (call, 403, "forbidden")
        elif "X" in call or call in bodies:
            assert (call, reply.status) == (call, 400 if call.endswith("search") else 404)
        else:
            assert reply.status in (200, 400), call
    for path in ("/jobs?search=canary", "/jobs?project=p", "/jobs?name=canary", "/runs?job=1"):
        assert app.get(path) == []
    assert app.ok("DELETE", "/jobs?project=p&purge=true") == []
    assert app.request("GET", "/runs?node=here").status == 403
    assert (admin.get("/jobs"), admin.runs()) == before


def test_anothers_job_looks_like_one_that_does_not_exist(open_shop):
    admin, app = open_shop()
    questions = [
        ("GET", "/jobs/backup", None),
        ("GET", "/jobs/1", None),
        ("GET", "/jobs?workflow=backup", None),
        ("GET", "/runs/1", None),
        ("GET", "/runs?job=backup", None),
        ("GET", "/runs?before=1&since=2020-01-01", None),
        ("PUT", "/jobs/1", app.job()),
        ("PUT", "/jobs/backup", app.job(revision="abc")),
        ("POST", "/jobs", app.job(after="backup")),
        ("DELETE", "/jobs/1?revision=abc&purge=true", None),
        ("PATCH", "/jobs", [{"id": "backup", "delete": True}]),
    ]
    without = [app.request(*question)[:2] for question in questions]
    backup = admin.add(name="backup")
    admin.fire(backup)
    assert [app.request(*question)[:2] for question in questions] == without
    assert app.request("PUT", "/jobs/backup", app.job()).status == 201
    assert admin.get("/jobs/backup")["exec"] == "true"
    assert app.request("POST", "/jobs", app.job(name="backup")).status == 409


BEYOND = {
    "exec": "true",
    "shell": "/bin/bash",
    "env": {"A": "b"},
    "cwd": "/",
    "user": "nobody",
    "group": "g",
    "priority": 1,
    "after": [1],
    "on": "always",
    "when": "1 > 0",
    "period": "today",
    "shards": 2,
    "nodes": ["here"],
    "notify": [BASE],
    "ping": BASE,
}


def test_every_way_to_save_a_job_keeps_the_bounds(open_shop):
    admin, app = open_shop()
    job = app.add(name="own")
    advice = "add a new field to ALLOWED_FIELDS if the app may set it, or else to BEYOND"
    assert BEYOND.keys() | app_bounds.ALLOWED_FIELDS == FIELDS.keys(), advice
    changes = [{name: value} for name, value in BEYOND.items()]
    changes += [{"exec": "true", "http": None}, {"http": "http://other.invalid/hooks"}]
    for name in ("Host", "hOST", "X-Forwarded-Host", "X-Original-URL", "Forwarded", "Connection"):
        changes.append({"http": {"url": BASE, "headers": {name: "other.invalid"}}})
    for name in ("Proxy-Authorization", "Upgrade", "TE", "Minutely-Run", "Webhook-Id", "X_App_A"):
        changes.append({"http": {"url": BASE, "headers": {name: "1"}}})
    changes.append({"http": {"url": BASE, "headers": {"Authorization": {"file": "token"}}}})
    changes.append({"http": {"url": BASE, "headers": {"X-App-A": "1\r\nHost: other.invalid"}}})
    for change in changes:
        replies = [
            app.request("POST", "/jobs", app.job(**change)),
            app.request("POST", "/jobs", [app.job(), app.job(**change)]),
            app.request("PUT", "/jobs/own", app.job(**change)),
            app.request("PATCH", "/jobs/own", change),
            app.request("PATCH", "/jobs", [change | {"id": "own"}]),
            app.request("PATCH", "/jobs", [app.job(id=None, **change)]),
        ]
        assert {reply.status for reply in replies} in ({400}, {403}), change
    assert app.get("/jobs") == [job] and len(admin.get("/jobs")) == 1


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "/",
        "/a/b/",
        "?a=../b",
        "/a?next=//other.invalid",
        "/ana%40shop.invalid",
        "/zoë",
        "/v1.2",
    ],
)
def test_urls_at_or_below_the_apps(rest):
    assert app_bounds.is_at_or_below(BASE + rest, BASE)


def test_no_spelling_leads_beyond_the_apps_url():
    host = "http://shop.invalid"
    beyond = [
        *(
            f"{BASE}{rest}"
            for rest in ("x", ".x", "-admin", ";x", "#", "%2f..", "\\..", " ", "//x")
        ),
        *(
            f"{BASE}/{dots}/admin"
            for dots in ("..", ".", "a/../..", "%2e%2e", ".%2E", "%252e%252e")
        ),
        *(
            f"{BASE}/{dots}/admin"
            for dots in ("..;", "..%20", "%c0%ae%c0%ae", "\uff0e\uff0e", ".\t.")
        ),
        *(f"{BASE}/..{cut}admin" for cut in ("%2f", "%2F", "\\", "%5c", "%00", "#", "?", "\uff0f")),
        *(f"{host}{port}/hooks" for port in ("", ":80", ":80000", ":08000", ".:8000", ":8000.")),
        f"{host}:8000/HOOKS",
        f"{host}:8000/",
        "https://shop.invalid:8000/hooks",
        "http://ana@shop.invalid:8000/hooks",
        "http://sh\u043ep.invalid:8000/hooks",
        "http://shop\u3002invalid:8000/hooks",
        f" {BASE}",
        f"http://other.invalid/?{BASE}",
    ]
    assert [url for url in beyond if app_bounds.is_at_or_below(url, BASE)] == []
    rests = (".other.invalid", "@other.invalid", ":1@other.invalid", ":81", "\\@other.invalid")
    assert [rest for rest in rests if app_bounds.is_at_or_below(host + rest, host)] == []


@pytest.mark.parametrize("rest", ["?a=1", "#a", "/../a", "//"])
def test_an_app_url_is_plain(rest):
    with pytest.raises(Refusal):
        app_bounds.read_app_url(BASE + rest)


@pytest.mark.parametrize(
    "change",
    [
        {"exec": "echo canary", "http": None},
        {"http": "http://other.invalid/"},
        {"http": {"headers": {"Authorization": {"file": "token"}}}},
        {"notify": BASE},
        {"name": "backup"},
        None,
    ],
)
def test_a_job_that_the_operator_takes_beyond_the_bounds_is_lost_to_the_app(open_shop, change):
    admin, app = open_shop()
    run = app.wait(app.fire(app.add(name="own", project="p")))
    original = admin.ok("PATCH", "/jobs/1", {"note": "within the bounds"})
    assert len(app.get("/jobs")) == 1
    if change:
        admin.ok("PATCH", "/jobs/1", change)
    else:
        admin.add("echo canary", after="app:own")
    admin.ok("PUT", "/jobs/1", original | {"revision": None})
    assert app.get("/jobs") == app.get("/runs") == app.ok("DELETE", "/jobs?project=p") == []
    for path in ("/jobs/1/run", "/jobs/own/run", f"/runs/{run['id']}/retry"):
        assert app.request("POST", path).status == 404
    assert app.request("PUT", "/jobs/own", app.job()).status == 409


def test_a_job_beyond_a_new_app_url_can_be_read_and_deleted_but_not_run(open_shop):
    admin, app = open_shop()
    run = app.wait(app.fire(app.add()))
    admin.restart(app_url=(BASE,))
    admin.ok("PATCH", "/jobs/1", {"paused": True})
    assert app.request("POST", "/jobs/1/run").status == 403
    assert app.request("POST", f"/runs/{run['id']}/retry").status == 403
    assert app.request("PATCH", "/jobs/1", {"paused": False}).status == 403
    assert app.ok("DELETE", "/jobs/1")["id"] == 1


def test_an_apps_call_that_reaches_the_daemon_is_a_stranger(daemons):
    daemon = daemons(env={"MINUTELY_APP_TOKEN": "app"})
    daemon.flags += ["--app-url", daemon.url]  # This is the operator's mistake.
    app = App(daemon.start(), f"{daemon.url}/jobs")
    run = app.wait(app.fire(app.add()))
    assert (run["state"], run["http_status"]) == ("failed", 401)
    assert len(daemon.get("/jobs")) == 1  # The daemon's own user still needs no token.


@pytest.mark.parametrize(
    "env",
    [
        {"MINUTELY_APP_TOKEN": "app"},
        {"MINUTELY_APP_URL": BASE},
        {"MINUTELY_APP_TOKEN": "same", "MINUTELY_TOKEN": "same", "MINUTELY_APP_URL": BASE},
    ],
)
def test_the_token_and_the_url_need_each_other(daemons, env):
    daemon = daemons(env=env).launch()
    assert (daemon.process.wait(30), "MINUTELY_APP_TOKEN" in daemon.log) == (1, True)


def test_a_purge_by_the_app_takes_only_what_its_own_jobs_left(open_shop, database):
    admin, app = open_shop(database)
    admin.execute("true", project="ana")
    app.add(project="ana")
    admin.ok("PATCH", "/jobs/2", {"priority": 1})  # This makes the job the operator's.
    before = admin.get("/jobs"), admin.runs(), admin.get("/changes")
    app.wait(app.fire(app.add(project="ana")))
    app.ok("DELETE", f"/jobs/{app.add(project='ana')['id']}")
    assert [job["id"] for job in app.ok("DELETE", "/jobs?project=ana&purge=true")] == [3, 4]
    assert (admin.get("/jobs"), admin.runs(), admin.get("/changes")) == before
