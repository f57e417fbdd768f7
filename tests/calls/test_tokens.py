import re

import pytest

TOKENS = {"MINUTELY_READ_TOKEN": "read", "MINUTELY_RUN_TOKEN": "run"}
OPEN = {"GET /", "GET /healthz", "GET /static/X", "GET /static/fields.js"}
# Every call that is no GET and is not listed here must be refused to both tokens.
STEERING = {
    *("POST /jobs/X/run", "POST /jobs/X/backfill", "PATCH /jobs/X", "PATCH /jobs"),
    *("POST /runs/X/cancel", "POST /runs/X/retry", "PATCH /runs/X"),
    *(f"POST /flows/X/{action}" for action in ("pause", "resume", "cancel", "retry")),
}
PAUSES = {"PATCH /jobs/X": {"paused": True}, "PATCH /jobs": [{"id": 1, "paused": True}]}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(monkeypatch, embed):
    for name, token in TOKENS.items():
        monkeypatch.setenv(name, token)
    return embed()


def test_every_route_against_each_token(guarded):
    guarded.execute("true")
    rules = guarded.client.application.url_map.iter_rules()
    calls = {
        f"{m} {re.sub('<.*?>', 'X', rule.rule)}"
        for rule in rules
        for m in rule.methods - {"HEAD", "OPTIONS"}
    }
    calls.remove("GET /runs/X/output/download")  # This one takes a ticket, and no token.
    assert calls > OPEN | STEERING
    for call in sorted(calls):
        method, path = call.replace("X", "1").split()
        statuses = [
            guarded.request(method, path, PAUSES.get(call), bearer(t)).status
            for t in ("wrong", "read", "run")
        ]
        refusals = [status if status in (401, 403) else None for status in statuses]
        expected = [
            401,
            None if method == "GET" else 403,
            None if method == "GET" or call in STEERING else 403,
        ]
        assert (call, refusals) == (call, [None] * 3 if call in OPEN else expected)
        assert max(statuses) < 500


def test_nothing_that_a_run_token_sends_changes_what_a_command_runs(guarded):
    job = guarded.add('echo "$PATH $MINUTELY_VAR_PATH"', env={"PATH": "/bin"})
    changes = [{name: None} for name in job if name not in ("paused", "revision", "id")] + [
        {"exec": "id"}
    ]
    for change in changes:
        for path, body in (
            ("/jobs/1", change | {"paused": True}),
            ("/jobs", [change | {"id": 1, "paused": True}]),
        ):
            assert guarded.request("PATCH", path, body, bearer("run")).status == 403, body
    assert guarded.request(
        "PATCH", "/jobs", [{"id": None, "paused": True}], bearer("run")
    ).status in (400, 403)
    assert guarded.get("/jobs") == [job]
    run = guarded.request("POST", "/jobs/1/run", {"vars": {"PATH": "$(id)"}}, bearer("run")).json
    assert guarded.output(guarded.wait(run)) == b"/bin $(id)\n"


def test_tokens_come_from_files_bind_the_daemons_own_user_and_reach_no_command(daemons, tmp_path):
    for role in TOKENS.values():
        (tmp_path / role).write_text(f"canary-{role}\n")
    daemon = daemons(
        env={f"{name}_FILE": str(tmp_path / role) for name, role in TOKENS.items()}
    ).start()
    job = daemon.add("env")
    for role in TOKENS.values():
        assert (
            daemon.request("GET", "/overview", None, bearer(f"canary-{role}")).json["role"] == role
        )
        reply = daemon.request("DELETE", "/jobs/1", None, bearer(f"canary-{role}"))
        assert (reply.status, reply.json["code"]) == (403, "forbidden")
    shown = daemon.output(daemon.wait(daemon.fire(job))) + daemon.request("GET", "/dump").body
    assert b"canary" not in shown and b"_TOKEN_FILE" not in shown
    assert (
        daemon.cli("run", 1, "--wait", env=daemon.env | {"MINUTELY_TOKEN": "canary-run"}).returncode
        == 0
    )
    assert daemon.cli("run", 1, env=daemon.env | {"MINUTELY_TOKEN": "canary-read"}).returncode == 1


@pytest.mark.parametrize("read_token", ["", "full"])
def test_a_lesser_token_that_is_empty_or_the_full_one_ends_the_start(daemons, read_token):
    daemon = daemons(env={"MINUTELY_TOKEN": "full", "MINUTELY_READ_TOKEN": read_token}).launch()
    assert (daemon.process.wait(30), "MINUTELY_READ_TOKEN" in daemon.log) == (1, True)
