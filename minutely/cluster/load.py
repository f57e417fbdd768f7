"""How busy this machine is. In a container, that is measured against the container's own limits."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from minutely.store.rows import Process

CGROUPS = Path("/sys/fs/cgroup")
_last = (
    0.0,
    0.0,
    0.0,
)  # When it was measured, and the seconds of processor time that were used and on offer.


def measure(node: Process, max_load: int) -> None:
    """Since the last call, and smoothed, so that one busy second turns no work away."""
    global _last
    if (age := time.monotonic() - _last[0]) < 0.3:
        return
    if age > 10:
        _last = (time.monotonic(), *_cpu_seconds())
        time.sleep(0.05)
    (_, used_before, offered_before), _last = _last, (time.monotonic(), *_cpu_seconds())
    cpu = min(100 * max(0, _last[1] - used_before) / max(_last[2] - offered_before, 1e-3), 100)
    node.cpu, node.memory = (
        round(cpu if age > 10 else (4 * node.cpu + cpu) / 5, 1),
        round(_memory_percent(), 1),
    )
    node.is_overloaded = max(node.cpu, node.memory) > max_load


def _cpu_seconds() -> tuple[float, float]:
    for folder in _own_groups("cpu"):
        with suppress(
            OSError, ValueError
        ):  # Version 2 of cgroups. "max" is no limit, and no number.
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            return _table(folder / "cpu.stat")[
                "usage_usec"
            ] / 1e6, time.monotonic() * quota / period
        with suppress(OSError):  # Version 1.
            if (
                cores := _number(folder / "cpu.cfs_quota_us")
                / _number(folder / "cpu.cfs_period_us")
            ) > 0:
                usage = CGROUPS / "cpuacct" / folder.relative_to(CGROUPS / "cpu") / "cpuacct.usage"
                return _number(usage) / 1e9, time.monotonic() * cores
    import psutil

    times = psutil.cpu_times()
    return sum(times) - times.idle - getattr(times, "iowait", 0), sum(times)


def _memory_percent() -> float:
    import psutil

    machine = psutil.virtual_memory()
    versions = (
        ("max", "current", "inactive_file"),
        ("limit_in_bytes", "usage_in_bytes", "total_inactive_file"),
    )
    for folder in _own_groups("memory"):
        for (
            limit,
            usage,
            cache,
        ) in versions:  # The kernel gives the cache back when memory is short.
            with suppress(OSError, ValueError):
                if (most := _number(folder / f"memory.{limit}")) < machine.total:
                    return (
                        100
                        * (
                            _number(folder / f"memory.{usage}")
                            - _table(folder / "memory.stat")[cache]
                        )
                        / most
                    )
    return float(machine.percent)


def _own_groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, as cgroups(7) has them."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (
                    CGROUPS / (controllers and controller) / each
                    for each in (group, *group.parents)
                )


def _number(path: Path) -> int:
    return int(path.read_text())


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}
