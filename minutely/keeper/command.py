"""One command in the keeper's care, and how to end all its processes."""

import math
import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress

from minutely.keeper.connection import DaemonConnection
from minutely.keeper.messages import KEEPER_DIED, KILL_AFTER_SECONDS, StartRequest, Status
from minutely.keeper.output import Output

FENCE_SECONDS = 1  # From the end of the lease until KILL.
MAX_KILLS = 10


class TooLate(Exception):
    pass


class Command:
    """One whose order has no command was left by a keeper that died. It is only watched until it is gone."""

    def __init__(self, order: StartRequest, daemon: DaemonConnection) -> None:
        self.order, self.daemon = order, daemon
        self.output = Output(
            [*order.secrets, *daemon.secrets], lambda lines: self.log("output", lines=lines)
        )
        # With the folder in it, so that a copy of the database, served from elsewhere, finds none of these.
        self.attempt_id = f"{daemon.folder_id}.{order.attempt_id}".encode()
        self.process: subprocess.Popen[bytes] | None = None
        self.started = 0.0
        self.kill_at = math.inf
        self.tree: set[tuple[int, bytes]] = (
            set()
        )  # Each process with its start time, since ids are reused.
        self._cause: str | None = None if order.command else "crash"
        self._reason = None if order.command else KEEPER_DIED
        self._status: int | None = None
        self._reported_size = -1
        self._has_had_term = False
        self._kills = 0

    def environment(self) -> dict[bytes, bytes]:
        inherited = {} if self.order.account else self.daemon.environment
        return inherited | (self.order.env or {}) | {b"MINUTELY_MARK": self.attempt_id}

    def log(self, event: str, **fields: object) -> None:
        self.daemon.log(event, self.order.label | fields)

    def begin(self, process: "subprocess.Popen[bytes]", started: float) -> None:
        self.process, self.started = process, started
        self.log("started", pid=process.pid, attempt=self.order.attempt)
        if self.order.start_by < math.inf:
            self.daemon.guard.cover(process.pid, True)

    def fail_to_start(self, error: Exception) -> None:
        if isinstance(error, TooLate):
            self.started = 0  # So it goes back in the queue.
            return
        self._status = 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.
        self._cause, self._reason, self.started = (
            "unstartable",
            f"cannot start: {error}",
            time.monotonic(),
        )

    def stop(self, cause: str, reason: str, seconds: float = KILL_AFTER_SECONDS) -> None:
        """Have all its processes ended: TERM, then KILL after `seconds`. The first cause stands."""
        if not self._cause:
            self._cause, self._reason = cause, reason
        self.kill_at = min(self.kill_at, time.monotonic() + seconds)

    @property
    def is_stopping(self) -> bool:
        return self.kill_at < math.inf

    def check_limits(self, now: float, is_waiting: bool) -> None:
        if not is_waiting:
            self.started = self.started or now  # Also if its start hangs.
        if self.started and (timeout := self.order.timeout) and now - self.started >= timeout:
            self.stop("timeout", f"took longer than its timeout of {timeout} s")
        if self.order.is_leased and (now > self.daemon.lease_until or not self.order.command):
            overdue = max(now - self.daemon.lease_until, 0)
            self.stop("lease", "its node lost touch with the database", FENCE_SECONDS - overdue)

    def is_gone(self, now: float) -> bool:
        """What even KILL cannot end, such as another user's process, must not hold the run for ever."""
        has_exited = self.process.poll() is not None if self.process else not self.order.command
        return (has_exited and not self.tree) or self._kills >= MAX_KILLS

    def signal_tree(self, now: float) -> None:
        """To each group, which also reaches a process that was born since the tree was read."""
        if self._has_had_term and now < self.kill_at:
            return
        groups = set()
        for pid, _ in self.tree:
            with suppress(OSError):
                groups.add(os.getpgid(pid) if pid > 0 else -pid)
        for group in groups - {os.getpgrp()}:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL if now >= self.kill_at else signal.SIGTERM)
        self._has_had_term = bool(self.process or self.tree)
        self._kills += now >= self.kill_at

    def report_progress(self) -> None:
        if self.process and self._reported_size != self.output.size:
            self._reported_size = self.output.size
            self.daemon.report(self._report())

    def report_end(self) -> None:
        self.output.feed(b"")
        if self.process and self.order.start_by < math.inf:
            self.daemon.guard.cover(self.process.pid, False)
        status = self.process.returncode if self.process else self._status
        if status and not self._cause:
            self._cause, self._reason = (
                "exit",
                f"exit status {status}" if status > 0 else f"killed by signal {-status}",
            )
        exit_code = 128 - status if status and status < 0 else status  # As in a shell.
        self.daemon.report(self._report(time.monotonic(), exit_code))

    def _report(self, ended: float = 0, exit_code: int | None = None) -> Status:
        started, output = self.started if self.order.command else 0, self.output
        kept = (output.head, output.tail, output.size, dict(output.sets) if ended else None)
        return Status(
            self.order.attempt_id, started, ended, self._cause, self._reason, exit_code, *kept
        )


def find_trees(commands: list[Command]) -> None:
    """Set each command's tree: its session, all that carry its mark or were in it before, and their children."""
    if not commands or not os.path.exists("/proc/self/stat"):
        return _find_groups(commands)
    owners: dict[object, Command] = {
        process: command for command in commands for process in command.tree
    }
    owners |= {command.process.pid: command for command in commands if command.process}
    owners |= {b"MINUTELY_MARK=" + command.attempt_id: command for command in commands}
    children, members = defaultdict(list), []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, ValueError):
            state, parent, _, session, *rest = (
                _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            )
            if state != b"Z":  # proc_pid_stat(5) has the fields.
                children[int(parent)].append(process := (pid, rest[15]))
                owner = owners.get(process) or owners.get(int(session))
                variables = [] if owner else _read(f"/proc/{pid}/environ").split(b"\0")
                if owner := owner or next(
                    (owners[text] for text in variables if text in owners), None
                ):
                    members.append((owner, process))
    for command in commands:
        command.tree = set()
    while members:
        command, process = members.pop()
        command.tree.add(process)
        members += [(command, child) for child in children.pop(process[0], ())]


def _find_groups(commands: list[Command]) -> None:
    """Without /proc, as on a Mac, a command is its process group. kill(2) writes that as a negative id."""
    for command in commands:
        command.tree = set()
        if command.process:
            with suppress(OSError):
                os.killpg(command.process.pid, 0)
                command.tree = {(-command.process.pid, b"")}


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
