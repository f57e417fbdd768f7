"""One command in the keeper's care: its process, its output, its limits and its result."""

import math
import os
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

from minutely.keeper import memory, messages
from minutely.keeper.connection import DaemonConnection
from minutely.keeper.lease import KILL_AFTER_LEASE_SECONDS
from minutely.keeper.memory import MemoryKills
from minutely.keeper.messages import KEEPER_DIED, KILL_AFTER_SECONDS, SHORTAGE, StartRequest, Status
from minutely.keeper.output import USUAL_LIMIT, Output
from minutely.keeper.processes import ProcessTree

MAX_KILLS = 10
# Each status repeats all the output that is kept, so a command with much of it reports less often.
PROGRESS_BYTES_PER_SECOND = 256 << 10
LEASE_LAPSED = "its node lost touch with the database"
OUT_OF_MEMORY = "killed by the kernel for lack of memory"
# A process that KILL ended has the first of these. A shell whose child it ended has the second.
CODES_OF_KILL = (-signal.SIGKILL, 128 + signal.SIGKILL)


class Spawned(NamedTuple):
    process: subprocess.Popen[bytes]
    pipe: int
    started: float


class TooLate(Exception):
    """The command was not started, because its run may belong to another node by now."""


class Command:
    """An orphan is a command whose keeper died. This keeper only watches it until it is gone."""

    def __init__(self, request: StartRequest, daemon: DaemonConnection) -> None:
        self.request = request
        self.is_orphan = not request.command
        self.is_stopping = False
        self.last_read_at = 0.0  # When its pipe last had its turn.
        secrets = [*request.secrets, *daemon.secrets]
        limit = daemon.output_limits.get(request.attempt_id, USUAL_LIMIT)
        self.output = Output(secrets, limit, self._log_output, self._spool_output)
        self.tree = ProcessTree(messages.mark_of(daemon.folder_id, request.attempt_id))
        self._daemon = daemon
        self._process: subprocess.Popen[bytes] | None = None
        self._started = time.monotonic() if self.is_orphan else 0.0
        self._has_ended = False
        self._cause = "crash" if self.is_orphan else None
        self._reason = KEEPER_DIED if self.is_orphan else None
        self._exit_code: int | None = None
        self._usage: resource.struct_rusage | None = None
        self._kill_at = math.inf
        self._has_had_term = False
        self._kills = 0
        self._last_progress: tuple[int, int] | None = None
        self._next_progress_at = 0.0

    # Starting

    def prepare(self) -> dict[bytes, bytes]:
        """Get ready for the start, and return the command's environment.

        The timeout counts from now, since the start itself may hang.
        """
        self._started = time.monotonic()
        if self.request.start_by < math.inf:
            self._daemon.lease.cover(self.request.attempt_id, self.tree)
        # A command of another account inherits nothing from the daemon.
        env = {} if self.request.account else dict(self._daemon.environment)
        env.update(self.request.env or {})
        env[b"MINUTELY_MARK"] = self.tree.mark
        return env

    def begin(self, spawned: Spawned) -> None:
        pid = spawned.process.pid
        self._process = spawned.process
        self._started = spawned.started
        self.tree.session = pid
        self._log("started", {"pid": pid, "attempt": self.request.attempt})
        if self._has_ended:  # The start hung for so long that the command was given up.
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        elif self.request.start_by < math.inf:
            with suppress(OSError):  # The next renewal of the lease starts another guard.
                self._daemon.lease.cover(self.request.attempt_id, self.tree)

    def fail_to_start(self, error: Exception) -> None:
        """A result with no start time puts the run back in the queue. Any other fails the run."""
        lacking = messages.what_is_short(error)
        if isinstance(error, TooLate):
            self._started = 0
        elif lacking:
            self._started = 0
            self._cause = SHORTAGE
            self._reason = lacking
        else:
            self._started = time.monotonic()
            self._cause = "unstartable"
            self._reason = f"cannot start: {_describe(error, self.request.cwd)}"
            self._exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.

    # Stopping

    def check_limits(self, now: float) -> None:
        timeout = self.request.timeout
        if timeout and self._started and now - self._started >= timeout:
            self.stop("timeout", f"took longer than its timeout of {timeout} s")
        if self.request.is_leased:
            self._check_lease(now)

    def _check_lease(self, now: float) -> None:
        lease = self._daemon.lease
        if lease.is_revoked(self.request.attempt_id):
            self.stop("lease", "its node was taken for dead", kill_after=0)
        elif now > lease.until or self.is_orphan:
            overdue = max(now - lease.until, 0)
            self.stop("lease", LEASE_LAPSED, KILL_AFTER_LEASE_SECONDS - overdue)

    def stop(self, cause: str, reason: str, kill_after: float = KILL_AFTER_SECONDS) -> None:
        """Have all the processes ended. If this is called again, the first cause stands."""
        if self._cause is None:
            self._cause = cause
            self._reason = reason
        self.is_stopping = True
        self._kill_at = min(self._kill_at, time.monotonic() + kill_after)

    def signal_tree(self, now: float) -> None:
        """Send TERM once, and KILL again and again when the time for that has come."""
        if now >= self._kill_at:
            self.tree.send(signal.SIGKILL)
            self._kills += 1
        elif not self._has_had_term and self.tree.members:
            self.tree.send(signal.SIGTERM)
            self._has_had_term = True

    @property
    def waits_for_its_tree(self) -> bool:
        return self.is_stopping or self.is_orphan

    def has_exited(self) -> bool:
        """Whether the command's first process has exited."""
        process = self._process
        if process is None:
            return False
        if process.returncode is None:
            # Unlike process.poll(), this also tells what the process and its children have used.
            pid, status, usage = os.wait4(process.pid, os.WNOHANG)
            if pid:
                process.returncode = os.waitstatus_to_exitcode(status)
                self._usage = usage
        return process.returncode is not None

    def is_gone(self) -> bool:
        # What even KILL cannot end, such as another user's process, must not hold the run for ever.
        if self._kills >= MAX_KILLS:
            return True
        return (self.is_orphan or self.has_exited()) and not self.tree.members

    # Reporting

    def report_progress(self, now: float) -> None:
        """Report the start and the output so far, if the daemon of the moment lacks them."""
        progress = (self._daemon.greetings, self.output.size)
        if self._process and progress != self._last_progress and now >= self._next_progress_at:
            output = self.output
            status = Status(
                self.request.attempt_id,
                self._started,
                head=output.head,
                tail=output.tail,
                size=output.size,
            )
            self._daemon.outbox.report(status)
            self._last_progress = progress
            self._next_progress_at = now + status.kept_bytes / PROGRESS_BYTES_PER_SECOND

    def report_end(self, is_machine_stopping: bool, memory_kills: MemoryKills) -> None:
        self._has_ended = True
        self.output.finish()
        if self.request.is_leased:
            self._daemon.lease.release(self.request.attempt_id)
        if self._process and self._process.returncode is not None:
            self._note_exit(self._process.returncode, is_machine_stopping, memory_kills)
        cpu_seconds, peak_memory = _figures_of(self._usage)
        result = Status(
            self.request.attempt_id,
            0 if self.is_orphan else self._started,
            time.monotonic(),
            self._cause,
            self._reason,
            self._exit_code,
            self.output.head,
            self.output.tail,
            self.output.size,
            dict(self.output.variables),
            cpu_seconds=cpu_seconds,
            peak_memory=peak_memory,
        )
        self._daemon.outbox.report(result)

    def _note_exit(self, returncode: int, is_machine_stopping: bool, kills: MemoryKills) -> None:
        """subprocess gives -N for a process that signal N ended. A shell, and we, say 128 + N."""
        self._exit_code = returncode if returncode >= 0 else 128 - returncode
        if returncode == 0 or self._cause:
            return
        self._cause, self._reason = self._explain_failure(returncode, is_machine_stopping)
        was_killed = self._cause == "exit" and returncode in CODES_OF_KILL
        if was_killed and kills.has_just_killed(self._started):
            self._reason = OUT_OF_MEMORY

    def _explain_failure(self, returncode: int, is_machine_stopping: bool) -> tuple[str, str]:
        if returncode > 0:
            return "exit", f"exit status {returncode}"
        if returncode == -signal.SIGTERM and is_machine_stopping:
            return "shutdown", "cut off by the machine's shutdown"
        may_be_the_guards_work = returncode == -signal.SIGKILL and self.request.is_leased
        if may_be_the_guards_work and self._daemon.lease.has_lapsed_since(self._started):
            return "lease", LEASE_LAPSED
        return "exit", f"killed by signal {-returncode}"

    def _spool_output(self, start: int, chunk: bytes) -> None:
        self._daemon.spool.add(self.request.attempt_id, start, chunk)

    def _log_output(self, lines: bytes) -> None:
        self._log("output", {"lines": lines})

    def _log(self, event: str, fields: dict[str, object]) -> None:
        self._daemon.outbox.log(event, self.request.label | fields)


def _figures_of(usage: resource.struct_rusage | None) -> tuple[float | None, int | None]:
    """The seconds of CPU time, and the peak memory in bytes."""
    if usage is None:
        return None, None
    return round(usage.ru_utime + usage.ru_stime, 6), usage.ru_maxrss * memory.BYTES_PER_MAXRSS


def _describe(error: Exception, cwd: str) -> str:
    """A reason goes out in alerts. So it names the program, and no argument that came with it."""
    if not isinstance(error, OSError) or error.filename in (None, cwd):
        return str(error)
    program = re.sub(r"[\s=].*", " ...", os.fsdecode(error.filename), flags=re.DOTALL)
    return str(OSError(error.errno, error.strerror, program))
