"""Short rounds of what bench/faults does at length."""

import subprocess
import sys

import pytest
from harness import ROOT, Postgres
from troubles import FAKETIME, HAS_NAMESPACES

from bench.faults.crashes import crashes


def test_kill_9_in_a_burst_starts_each_command_once_and_loses_no_run(tmp_path, database):
    verdicts = crashes(tmp_path, 4, seed=2, flags=["--database", database] if database else [])
    assert list(verdicts.values()) == [[], [], []]


@pytest.mark.skipif(
    not (HAS_NAMESPACES and FAKETIME and Postgres.programs()),
    reason="it needs root, libfaketime and PostgreSQL",
)
def test_a_cluster_keeps_its_promises_through_random_faults():
    pytest.importorskip("psycopg")
    command = [sys.executable, "-m", "bench.faults", "1", "25"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout.count(": kept")) == (0, 7), (
        result.stdout + result.stderr
    )
