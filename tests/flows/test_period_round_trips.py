"""However many runs a period concerns, a transaction makes only a few round trips."""

import pytest
from cluster.test_round_trips import MOST
from relay import Relay

SETS = "echo '${setValue(a=1)}'"


def many_followers(app):
    """Joins and gates wait for a parent that failed, are skipped, and come back."""
    app.add(f"test -e mended && {SETS}", name="parent", cron="0 1 * * *")
    common = {"exec": "true", "after": ["parent"], "period": "today", "when": "a > 1"}
    app.ok("POST", "/jobs", [common] * 100 + [common | {"cron": "0 2 * * *"}] * 100)
    for time in ("01T01", "01T02", "02T01", "02T02"):
        app.settle(f"2030-01-{time}:00Z")
    app.ok("PATCH", "/jobs/parent", {"cron": "30 1 * * *"})
    (app.folder / "mended").touch()
    app.ok("POST", "/jobs/parent/backfill", {"from": "2030-01-01", "to": "2030-01-02"})
    app.settle()
    assert app.get("/stats")["states"]["waiting"] == 0


def many_parents(app):
    """Each join has parents of its own, and all of them end together."""
    parents = [{"name": f"p{n}", "exec": SETS, "cron": f"0 1 {1 + n % 2} * *"} for n in range(100)]
    joins = [{"exec": "true", "after": [f"p{n}"], "period": "this_month"} for n in range(100)]
    app.ok("POST", "/jobs", parents + joins)
    app.settle("2030-01-02T01:00Z")
    assert app.get("/stats")["states"]["succeeded"] == 200


def many_periods(app):
    """One monthly firing completes all the hours of its month."""
    app.add(name="hourly", cron="0 * * * *")
    app.add(SETS, name="monthly", cron="0 0 1 * *")
    period = {"hourly": "this_hour", "monthly": "this_month"}
    app.add(name="join", after=list(period), period=period)
    app.ok("POST", "/jobs/join/backfill", {"from": "2029-10-01", "to": "2029-10-15"})
    app.ok("POST", "/jobs/monthly/run", {"due": "2029-10-01"})
    app.settle()
    assert app.get("/stats")["states"]["waiting"] == 31 * 24


@pytest.mark.parametrize("work", [many_followers, many_parents, many_periods])
def test_no_transaction_takes_more_than_a_few(embed, postgres, work):
    with Relay(postgres.port) as relay:
        app = embed(relay.url(postgres.new_database()))
        relay.transactions.clear()
        work(app)
        assert 0 < max(relay.transactions) <= MOST
        app.close()
