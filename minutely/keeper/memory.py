"""What Linux can tell about the memory of commands. Elsewhere these files are simply missing."""

import math
import os
import re
import sys
import time
from contextlib import suppress

# The kernel does not say whom it killed. So a kill explains only an end that comes soon after it.
RECENT_SECONDS = 2
KILL_COUNT = re.compile(rb"^oom_kill (\d+)$", re.MULTILINE)
BYTES_PER_MAXRSS = 1 if sys.platform == "darwin" else 1024


class MemoryKills:
    """Watches how many processes of our cgroup the kernel has killed for lack of memory."""

    def __init__(self, root: str = "/") -> None:
        self._paths = _counter_files(root)
        self._count = self._read_count()
        self._last_kill_at = -math.inf

    def look(self) -> None:
        count = self._read_count()
        if count is None:
            return
        if self._count is not None and count > self._count:
            self._last_kill_at = time.monotonic()
        self._count = count

    def has_just_killed(self, command_started: float) -> bool:
        self.look()
        return self._last_kill_at > max(command_started, time.monotonic() - RECENT_SECONDS)

    def _read_count(self) -> int | None:
        for path in self._paths:
            match = KILL_COUNT.search(_read(path))
            if match:
                return int(match[1])
        return None


def reset_own_peak() -> None:
    """A new process inherits its parent's peak memory, so the keeper must not hold on to one."""
    with suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
        file.write(b"5")  # proc(5) explains this number.


def _counter_files(root: str) -> list[str]:
    """The files that may have the count, in the first and the second version of cgroups.

    A container may see its own cgroup at the top of the folder, whatever the cgroup's name.
    """
    paths = []
    for line in os.fsdecode(_read(os.path.join(root, "proc/self/cgroup"))).splitlines():
        _, controllers, cgroup = line.split(":", 2)
        if "memory" in controllers.split(","):
            folder, name = "sys/fs/cgroup/memory", "memory.oom_control"
        elif not controllers:
            folder, name = "sys/fs/cgroup", "memory.events"
        else:
            continue
        paths.append(os.path.join(root, folder, cgroup.lstrip("/"), name))
        paths.append(os.path.join(root, folder, name))
    return [path for path in paths if os.path.exists(path)]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
