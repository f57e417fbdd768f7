"""A secret that a command prints is masked wherever its output goes."""

import json
import sys

import pytest
from harness import lines, until

SECRET = "canary-4711-xyz"


def test_a_traced_command_leaks_nothing(daemons, database, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url, *(["--database", database] if database else [])).start()
    run = daemon.execute(
        'set -x; echo "$API_TOKEN" > got; false "Bearer $API_TOKEN"', env={"API_TOKEN": SECRET}
    )
    until(lambda: hook.got and "exit_code=1" in daemon.log)
    assert lines(daemon.folder / "got") == [SECRET]
    assert daemon.output(run) == b"+ echo ***\n+ false Bearer ***\n"
    assert "Bearer ***" in daemon.log
    assert (
        SECRET
        not in daemon.log
        + json.dumps([hook.got, daemon.get("/dump")])
        + daemon.cli("logs", 1).stdout
    )


@pytest.mark.parametrize(
    ("env", "shown"),
    [
        ({"my_key": SECRET}, "***"),
        ({"DbPassword": SECRET}, "***"),
        ({"CLIENT_SECRET": "a.c*[x](y)\\1"}, "***"),
        ({"MYSQL_PWD": SECRET}, "***"),
        ({"Credentials": "pässwörd"}, "***"),
        ({"KEY": "-----BEGIN-----\nabcdefgh\n-----END-----"}, "***"),
        ({"DATABASE_URL": f"postgresql://ana:{SECRET}@db/shop"}, "postgresql://ana:***@db/shop"),
        ({"KEY": "abcdefgh", "TOKEN": "abcdefgh-and-more"}, "*** ***"),
        ({"TOKEN": "123"}, "123"),
        ({"FOLDER": "/srv/long/enough"}, "/srv/long/enough"),
    ],
)
def test_what_counts_as_secret(lite, env, shown):
    command = ["sh", "-c", "printf %s " + '" "'.join(f'"${name}"' for name in env)]
    assert lite.output(lite.execute(command, env=env)).decode() == shown


def test_a_secret_in_the_daemons_own_environment_is_masked(daemons):
    daemon = daemons(env={"AWS_SECRET_ACCESS_KEY": SECRET}).start()
    assert daemon.output(daemon.execute("echo $AWS_SECRET_ACCESS_KEY")) == b"***\n"


def test_it_is_masked_however_the_output_is_cut(daemon):
    drip = (
        "import os, time; key = os.environb[b'KEY']\n"
        "for cut in range(1, len(key)):\n"
        "    os.write(1, key[:cut]); time.sleep(0.02); os.write(1, key[cut:] + b'\\n')\n"
        "os.write(1, key[:5])"
    )
    run = daemon.execute([sys.executable, "-c", drip], env={"KEY": SECRET})
    assert daemon.output(run) == b"***\n" * (len(SECRET) - 1) + b"canar"
    assert SECRET not in until(lambda: "succeeded" in daemon.log and daemon.log)


def test_it_is_masked_at_the_edges_of_what_is_kept_and_of_a_log_line(daemon):
    flood = "import os; print(os.environ['KEY'] * 100_000)"
    run = daemon.execute([sys.executable, "-c", flood], env={"KEY": "QZJQZJXW-XWQ"})
    assert not set("QZJXW") & set(daemon.output(run).decode())
    assert not set("QJXW") & set(
        until(lambda: "succeeded" in daemon.log and daemon.log).partition("started")[2]
    )


def test_live_output_does_not_show_the_first_half(app):
    command = "printf 'go canary-47'; until [ -e go ]; do sleep 0.01; done; echo 11-xyz"
    run = app.fire(app.add(command, env={"KEY": SECRET}))
    assert b"canary" not in app.until(lambda: app.output(run))
    (app.folder / "go").touch()
    assert app.output(app.wait(run)) == b"go ***\n"


def test_a_reason_does_not_repeat_a_secret(lite):
    job = lite.add('echo "\\${setValue(bad $KEY=1)}"', env={"KEY": SECRET})
    lite.add(after=[job["id"]])
    run = lite.wait(lite.fire(job))
    assert (run["state"], SECRET in json.dumps(run)) == ("failed", False)


def test_each_line_of_a_secret_is_masked(lite):
    (lite.folder / "login").write_text(f"user=admin\r\n{SECRET}\r\n")
    command = 'echo $LOGIN | tr -d "\\r"; echo "\\${setValue(word=$(tail -n 1 login))}" >&2'
    job = lite.add(command, env={"LOGIN": {"file": str(lite.folder / "login")}})
    lite.add(after=[job["id"]])
    run = lite.wait(lite.fire(job))
    assert lite.output(run).startswith(b"*** ***\n")
    assert run["vars"] == {"word": "***"}


@pytest.mark.parametrize(
    "form",
    [
        "postgres://h/db?password={}&ssl=1",
        "host=h password={} user=me",
        "Password={};Uid=me",
        "password='{}'",
    ],
)
def test_a_password_inside_a_connection_string_is_masked(lite, form):
    run = lite.execute('echo "$DSN"', env={"DSN": form.format("canary-4711")})
    assert lite.output(run).decode() == form.format("***") + "\n"
