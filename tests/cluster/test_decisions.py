"""The cluster's decisions, as tables."""

import os
from collections import namedtuple

import psutil
import pytest

from minutely.cluster import load
from minutely.cluster.membership import Roll, Sighting, find_silent, next_roll
from minutely.cluster.placement import suits
from minutely.store.rows import Process


@pytest.mark.parametrize(
    ("heartbeat", "now", "noticed_at"),
    [
        (7.0, 100.5, 97),  # It has not changed, so it keeps its age.
        (8.0, 100.5, 100.5),
        (6.0, 100.5, 100.5),  # A clock that stepped back still shows life.
        (7.0, 103, 103),  # The watcher itself was away, so it counts from zero.
    ],
)
def test_the_age_of_a_heartbeat(heartbeat, now, noticed_at):
    before = Roll(100, {"a": Sighting(7.0, 97), "gone": Sighting(1.0, 97)})
    assert next_roll(before, {"a": heartbeat}, now).sightings == {"a": (heartbeat, noticed_at)}


@pytest.mark.parametrize(
    ("seconds", "away", "is_silent"),
    [(6.4, set(), False), (6.6, set(), True), (299, {"a"}, False), (301, {"a"}, True)],
)
def test_when_a_process_is_silent(seconds, away, is_silent):
    roll = Roll(seconds, {"a": Sighting(7.0, 0)})
    assert find_silent(roll, away, seconds) == ({"a": 7.0} if is_silent else {})


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ([], True),
        (["a"], True),
        (["b", "gpu"], True),
        (["b"], False),
        (["!b"], True),
        (["!gpu"], False),
        (["a", "!gpu"], False),
    ],
)
def test_which_node_suits_a_job(wanted, expected):
    assert suits(Process("id", "a", "instance", 1, ("gpu",)), wanted) == expected


@pytest.mark.parametrize(("pinned", "percent"), [({0}, 0), ({3}, 100), ({2, 3}, 50), ({9}, 25)])
def test_only_the_processors_that_it_is_pinned_to_count(monkeypatch, pinned, percent):
    Times = namedtuple("Times", "user idle")
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [Times(0, 5)] * 3 + [Times(5, 0)])
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: pinned, raising=False)
    monkeypatch.setattr(load, "CGROUPS", load.CGROUPS / "none")
    sample = load._sample_cpu()
    assert 100 * sample.used / sample.available == percent
