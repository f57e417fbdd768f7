"""How busy this machine is, measured against what this process may use.

In a container, its limits count. A process that is pinned to some processors counts only those.
psutil is imported where it is used, since a lone daemon seldom measures.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from minutely.store.rows import Process

CGROUPS = Path("/sys/fs/cgroup")
SHORTEST_INTERVAL_SECONDS = 0.3
STALE_SECONDS = 10
SMOOTHING = 0.2  # The weight of a new measurement, so that one busy second turns no work away.


class CpuSample(NamedTuple):
    """Seconds of processor time. Only the difference between two samples has a meaning."""

    used: float
    available: float


class MemoryFiles(NamedTuple):
    limit: str
    usage: str
    cache: str  # A key in memory.stat. The kernel gives this memory back when it is short.


MEMORY_FILES = (
    MemoryFiles("memory.max", "memory.current", "inactive_file"),  # Version 2 of cgroups.
    MemoryFiles("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)

_last_time = -math.inf
_last_sample = CpuSample(0, 0)


def measure(process: Process, max_load: int) -> None:
    """Bring this process's `cpu`, `memory` and `is_overloaded` up to date."""
    age = time.monotonic() - _last_time
    if age < SHORTEST_INTERVAL_SECONDS:
        return
    if age > STALE_SECONDS:
        _cpu_percent_since_last_call()
        time.sleep(0.05)
        cpu = _cpu_percent_since_last_call()
    else:
        cpu = SMOOTHING * _cpu_percent_since_last_call() + (1 - SMOOTHING) * process.cpu
    process.cpu = round(cpu, 1)
    process.memory = round(_memory_percent(), 1)
    process.is_overloaded = max(process.cpu, process.memory) > max_load


def _cpu_percent_since_last_call() -> float:
    global _last_time, _last_sample
    sample = _sample_cpu()
    used = max(sample.used - _last_sample.used, 0)
    available = max(sample.available - _last_sample.available, 0.001)
    _last_time = time.monotonic()
    _last_sample = sample
    return min(100 * used / available, 100)


def _sample_cpu() -> CpuSample:
    """Measure against the tighter of the two limits: a cgroup's quota, or the processors."""
    processors = _own_processors()
    for group in _own_groups("cpu"):
        with suppress(OSError):
            cores = _quota_in_cores(group)
            if cores <= len(processors):
                return CpuSample(_seconds_used_by(group), time.monotonic() * cores)
    return _sample_processors(processors)


def _own_processors() -> set[int]:
    if hasattr(os, "sched_getaffinity"):  # A Mac cannot pin a process.
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _sample_processors(processors: set[int]) -> CpuSample:
    import psutil

    every = psutil.cpu_times(percpu=True)
    own = [times for number, times in enumerate(every) if number in processors]
    # Some containers list only their own processors, and number them anew.
    if len(own) < len(processors):
        own = every
    total = sum(sum(times) for times in own)
    idle = sum(times.idle + getattr(times, "iowait", 0) for times in own)
    return CpuSample(total - idle, total)


def _quota_in_cores(group: Path) -> float:
    """Infinite if the group has no quota."""
    if (group / "cpu.max").exists():  # Version 2 of cgroups.
        quota, period = (group / "cpu.max").read_text().split()
    else:
        quota = (group / "cpu.cfs_quota_us").read_text().strip()
        period = (group / "cpu.cfs_period_us").read_text()
    return math.inf if quota in ("max", "-1") else int(quota) / int(period)


def _seconds_used_by(group: Path) -> float:
    if (group / "cpu.max").exists():
        return _read_table(group / "cpu.stat")["usage_usec"] / 1e6
    accounts = CGROUPS / "cpuacct" / group.relative_to(CGROUPS / "cpu")
    return int((accounts / "cpuacct.usage").read_text()) / 1e9


def _memory_percent() -> float:
    import psutil

    machine = psutil.virtual_memory()
    for group in _own_groups("memory"):
        for files in MEMORY_FILES:
            with suppress(OSError, ValueError):  # A group without a limit has "max" there.
                limit = int((group / files.limit).read_text())
                if limit < machine.total:
                    usage = int((group / files.usage).read_text())
                    cache = _read_table(group / "memory.stat")[files.cache]
                    return 100 * (usage - cache) / limit
    return float(machine.percent)


def _own_groups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it. See cgroups(7)."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    folders = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2 has one tree for all controllers.
            top = CGROUPS
        elif controller in controllers.split(","):
            top = CGROUPS / controller
        else:
            continue
        group = Path(path.lstrip("/"))
        folders += [top / each for each in (group, *group.parents)]
    return folders


def _read_table(path: Path) -> dict[str, int]:
    """A file with a name and a number on each line."""
    pairs = [line.split() for line in path.read_text().splitlines()]
    return {name: int(number) for name, number in pairs}
