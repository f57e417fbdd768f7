"""For the benchmarks that are run on both databases."""

from contextlib import closing

from harness import Postgres

from bench.tools import report


def each_database():
    """Yield each database's name, with a function that gives a daemon's flags for an empty one."""
    yield "SQLite", list
    if not Postgres.programs():
        report("PostgreSQL", "not installed")
        return
    with closing(Postgres()) as postgres:
        yield "PostgreSQL", lambda: ["--database", postgres.new_database()]
