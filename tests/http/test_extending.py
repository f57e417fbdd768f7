"""A student adds a plain Flask route and a job field to a copy of the source, and nothing else."""

import json
import shutil
import sys

import pytest
from harness import ROOT, Daemon, until

ROUTES = """

import os

from flask import request


@routes.route("/double/<int:x>", methods=["GET", "POST"])
def double(x):
    return {"twice": 2 * x, "unit": request.args.get("unit"), "sent": request.get_json(silent=True)}


@routes.get("/hello")
@routes.get("/hello/<string(minlength=2):who>")
def hello(who="you"):
    return f"hello {who}"


@routes.get("/bug")
def bug():
    raise RuntimeError(request.authorization.token, os.environ["SHOP_KEY"], "the cause")
"""
FIELDS = """
    patience: Annotated[Duration | None, about("How long to wait.")] = None
    tags: tuple[Label, ...] = ()
    weight: int = 1
    login: Secret | None = None
"""
TOKEN = {"Authorization": "Bearer canary-token"}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "minutely", folder / "minutely")
    for file in ROOT.glob("*.py"):
        shutil.copy(file, folder)
    with (folder / "api.py").open("a") as api:
        api.write(ROUTES)
    spec = folder / "minutely/store/spec.py"
    end_of_fields = "\n    @property\n    def schedule("
    spec.write_text(spec.read_text().replace(end_of_fields, FIELDS + end_of_fields))
    env = {"MINUTELY_TOKEN": "canary-token", "MINUTELY_READ_TOKEN": "read"}
    env |= {"PYTHONPATH": str(folder), "SHOP_KEY": "canary-key"}
    daemon = Daemon(folder, env=env, program=[sys.executable, "app.py"])
    daemon.headers = TOKEN
    try:
        yield daemon.start()
    finally:
        daemon.close()


def test_a_plain_route_works(extended):
    assert extended.get("/double/4?unit=kg") == {"twice": 8, "unit": "kg", "sent": None}
    reply = extended.request("POST", "/double/1", {"a": 1}, {"Content-Type": "application/json"})
    assert reply.json == {"twice": 2, "unit": None, "sent": {"a": 1}}
    assert extended.request("GET", "/hello/ana").body == b"hello ana"
    assert extended.request("GET", "/double/x").status == 404


def test_a_plain_route_needs_the_token(extended):
    reader = {"Authorization": "Bearer read"}
    assert extended.request("GET", "/hello", None, {"Authorization": ""}).status == 401
    assert extended.request("GET", "/double/1", None, reader).status == 200
    assert extended.request("POST", "/double/1", None, reader).status == 403


def test_a_bug_in_a_route_is_logged_without_secrets(extended):
    reply = extended.request("GET", "/bug")
    assert (reply.status, reply.json["code"]) == (500, "internal")
    assert until(lambda: "the cause" in extended.log)
    assert "canary" not in extended.log


def test_a_plain_route_is_listed_in_openapi(extended):
    paths = extended.get("/openapi.json")["paths"]
    assert paths["/double/{x}"].keys() == {"get", "post"}
    assert paths["/double/{x}"]["get"]["parameters"][0]["schema"]["type"] == "integer"
    assert {"/hello", "/hello/{who}"} <= paths.keys()
    ids = [each["operationId"] for operations in paths.values() for each in operations.values()]
    assert len(set(ids)) == len(ids)


def test_a_new_field_needs_only_its_declaration(extended):
    def cli(*arguments):
        result = extended.cli(*arguments, cwd=extended.folder)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def new_fields(job):
        return [job[name] for name in ("patience", "tags", "weight", "login")]

    added = cli("add", "@daily", "date", "--name", "a", "--set", "patience=2m", "--json")
    assert new_fields(json.loads(added)) == [120, [], 1, None]
    cli("set", "a", "tags=red", "weight=3", "login=canary")
    assert new_fields(extended.get("/jobs/a")) == [120, ["red"], 3, "***"]
    assert extended.request("PATCH", "/jobs/a", {"tags": ["a\nb"]}).json["field"] == "tags"

    exported = cli("export")
    assert "canary" not in exported
    edited = exported.replace("weight: 3", "weight: 4").replace("patience: 120", "patience: 1h")
    extended.ok("PUT", "/apply?source=jobs.yaml", edited.encode())
    assert new_fields(extended.get("/jobs/a")) == [3600, ["red"], 4, "***"]

    schemas = extended.get("/openapi.json")["components"]["schemas"]
    for name in ("Spec", "JobChange", "JobView"):
        assert schemas[name]["properties"]["patience"]["description"] == "How long to wait."
    assert {"type": "string"} in schemas["Spec"]["properties"]["patience"]["anyOf"]
