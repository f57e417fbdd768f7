"""The benchmarks still work, at a tiny size. Nothing here is timed."""

import subprocess
import sys

import pytest
from harness import ROOT

from bench import features, printing


def test_each_benchmark_can_be_imported_and_a_wrong_name_is_refused():
    pytest.importorskip("urllib3", reason="the benchmarks need urllib3")
    command = [sys.executable, "-m", "bench", "nothing"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("no benchmark nothing; there are: bursts, ")


def test_each_timed_call_works_on_a_made_up_history(daemon, monkeypatch):
    monkeypatch.setattr(features, "TURNS", 1)
    size = features.SMALL
    features.fill(daemon, size)
    assert len(daemon.runs()) == size.jobs * size.runs_of_each + 1
    assert "backfill" in features.time_all(daemon, size, "HTTP")


def test_the_printing_benchmark_sees_the_results_stored(monkeypatch):
    monkeypatch.setattr(printing, "COMMANDS", 3)
    assert printing.one_turn(printing.end_together, []) > 0
