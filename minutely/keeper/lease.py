"""In a cluster: a `failover` command must be gone before another node starts its copy.

The daemon renews the lease each time it has reached the database. When the lease runs out, the
keeper sends the leased commands TERM, and KILL a second later. The other nodes wait longer than
that before they start a copy. The daemon may also revoke the lease of a single attempt, when it
finds that the run has gone on elsewhere.

A keeper that is killed or frozen cannot do any of this. So the keeper tells a second process, the
guard, about the lease and the leased commands, and the guard kills them in its place.
"""

import subprocess
import sys
import time
from contextlib import suppress

from minutely.keeper.processes import ProcessTree

KILL_AFTER_LEASE_SECONDS = 1


class Lease:
    def __init__(self) -> None:
        self.until = 0.0
        self._last_lapse = 0.0  # The latest time at which the lease was found to have run out.
        self._covered: dict[str, ProcessTree] = {}  # By attempt id.
        self._revoked: set[str] = set()
        self._guard: subprocess.Popen[bytes] | None = None

    def renew(self, until: float) -> None:
        now = time.monotonic()
        if now > self.until:
            self._last_lapse = now
        self.until = max(self.until, until)
        if self._guard:
            with suppress(OSError):  # The next renewal tries again.
                self._tell_guard(self._lease_line())

    def has_lapsed_since(self, moment: float) -> bool:
        return self._last_lapse > moment or time.monotonic() > self.until

    def revoke(self, attempt_id: str) -> None:
        if attempt_id in self._covered:
            self._revoked.add(attempt_id)

    def is_revoked(self, attempt_id: str) -> bool:
        return attempt_id in self._revoked

    def cover(self, attempt_id: str, tree: ProcessTree) -> None:
        """Have the guard watch over a command. Raises an OSError if no guard can be started."""
        self._covered[attempt_id] = tree
        self._tell_guard(_cover_line(tree))

    def release(self, attempt_id: str) -> None:
        self._revoked.discard(attempt_id)
        tree = self._covered.pop(attempt_id, None)
        if tree:
            with suppress(OSError):  # A new guard is told only of the commands that are left.
                self._tell_guard(b"release %s\n" % tree.mark)

    def _lease_line(self) -> bytes:
        return b"lease %f\n" % self.until

    def _tell_guard(self, line: bytes) -> None:
        lines = [line]
        if self._guard is None or self._guard.poll() is not None:
            self._guard = subprocess.Popen(
                [sys.executable, "-S", "-P", "-m", "minutely.keeper.guard"],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
            lines = [self._lease_line(), *map(_cover_line, self._covered.values())]
        assert self._guard.stdin
        self._guard.stdin.writelines(lines)
        self._guard.stdin.flush()


def _cover_line(tree: ProcessTree) -> bytes:
    return b"cover %s %d\n" % (tree.mark, tree.session or 0)
