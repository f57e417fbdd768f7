"""Under the one lock, the round trips to PostgreSQL do not grow with the items."""

import pytest
from harness import until
from relay import Relay

MOST = 30


def jobs(count, **fields):
    return [
        {"name": f"job-{n}", "cron": "* * * * *", "exec": "true", "group": f"g{n}"} | fields
        for n in range(count)
    ]


def chain(count, first="true"):
    steps = [
        {"name": f"job-{n}", "exec": "true", "after": [f"job-{n - 1}"], "when": "1"}
        for n in range(1, count)
    ]
    return [{"name": "job-0", "cron": "@manual", "exec": first}, *steps]


def edit(app):
    for body in (jobs(1000), jobs(1000, priority=3, cron="@daily")):
        created = app.ok("PUT", "/jobs", body)
    app.ok("PATCH", "/jobs", [{"id": job["id"], "name": f"new-{job['id']}"} for job in created])
    app.ok("DELETE", "/jobs", {"id": [job["id"] for job in created]})
    app.ok("PUT", "/crontab", "".join(f"@daily echo {n}\n" for n in range(1000)).encode())


def burst(app):
    app.ok(
        "POST",
        "/jobs",
        jobs(300, exec="echo '${setValue(a=1)}'; false", retries=1, notify="http://127.0.0.1:1/"),
    )
    for _ in range(3):
        app.settle(app.now + 60)
    until(lambda: min(run["id"] for run in app.runs()) > 300)


def fan_out(app):
    children = [{"name": f"child-{n}", "exec": "true", "after": ["root"]} for n in range(150)]
    followers = [{"exec": "true", "after": [f"child-{n}"], "shards": 2} for n in range(150)]
    app.ok(
        "POST",
        "/jobs",
        [{"name": "root", "cron": "@manual", "exec": "true"}, *children, *followers],
    )
    assert set(app.states(app.fire("root", a=1)).values()) == {"succeeded"}


def skip_and_retry(app):
    app.ok("POST", "/jobs", chain(300, first="false"))
    first = app.fire("job-0")
    app.steps(first)
    app.ok("POST", "/flows/1/retry")
    assert list(app.states(first).values()).count("skipped") == 299


@pytest.mark.parametrize("work", [edit, burst, fan_out, skip_and_retry])
def test_no_transaction_takes_more_than_a_few(embed, postgres, work):
    with Relay(postgres.port) as relay:
        app = embed(relay.url(postgres.new_database()), "--history", 1)
        relay.transactions.clear()
        work(app)
        assert 0 < max(relay.transactions) <= MOST
        app.close()
