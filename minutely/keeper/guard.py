"""The guard: a program that kills the leased commands when their keeper is dead or frozen.

lease.py says why. The keeper writes these lines to the guard's standard input:

    lease UNTIL           The lease lasts until this time, on the monotonic clock.
    cover MARK SESSION    This command is leased. SESSION is 0 until the command has started.
    release MARK          This command has ended.
"""

import math
import os
import select
import sys
import time

from minutely.keeper import processes
from minutely.keeper.lease import KILL_AFTER_LEASE_SECONDS
from minutely.keeper.processes import ProcessTree

# A little later than the keeper, which ends the commands more gently if it can.
GUARD_KILLS_AFTER_SECONDS = KILL_AFTER_LEASE_SECONDS + 0.1


class Guard:
    def __init__(self) -> None:
        self.kill_at = math.inf
        self.covered: dict[bytes, ProcessTree] = {}  # By mark.
        self.unfinished_line = b""

    def run(self) -> None:
        """The input ends when the keeper does, however that comes about."""
        while True:
            is_readable, _, _ = select.select([sys.stdin], [], [], self.seconds_left())
            if not is_readable:
                self.kill_all()
            elif not self.read():
                self.kill_all()
                return

    def seconds_left(self) -> float | None:
        if not self.covered or self.kill_at == math.inf:
            return None
        return max(self.kill_at - time.monotonic(), 0)

    def read(self) -> bool:
        """Act on the lines that have come. Return False at the end of the input."""
        data = os.read(sys.stdin.fileno(), 65536)
        *lines, self.unfinished_line = (self.unfinished_line + data).split(b"\n")
        for line in lines:
            match line.split():
                case [b"lease", until]:
                    self.kill_at = float(until) + GUARD_KILLS_AFTER_SECONDS
                case [b"cover", mark, session]:
                    self.covered[mark] = ProcessTree(mark, int(session) or None)
                case [b"release", mark]:
                    self.covered.pop(mark, None)
        return bool(data)

    def kill_all(self) -> None:
        processes.kill(list(self.covered.values()))
        self.covered.clear()


if __name__ == "__main__":
    Guard().run()
