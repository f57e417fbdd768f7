"""The keeper: a small program that runs the commands, so that they outlive a crash or restart of the daemon.

It knows no HTTP and no database. Orders come in on a socket, and reports go out.
"""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from typing import Any

from minutely.keeper import shell
from minutely.keeper.command import Command, TooLate, find_trees
from minutely.keeper.connection import DaemonConnection
from minutely.keeper.messages import StartRequest
from minutely.keeper.pipes import Pipes
from minutely.keeper.starter import Starter

SWEEP_SECONDS = 0.1


def spawn(
    order: StartRequest, env: dict[bytes, bytes]
) -> tuple["subprocess.Popen[bytes]", int, float]:
    """Start a command, and return its process, the pipe that it prints to, and the time."""
    user, group, groups = order.account or (None, None, None)
    if (started := time.monotonic()) > order.start_by:
        raise TooLate  # Only in a cluster.
    pipe, writer = os.pipe()  # One for both streams, which keeps their lines in order.
    try:
        if user is not None:
            os.fchown(writer, user, -1)  # Or it could not open /dev/stdout.
        for argv in shell.ways_to_start(
            order
        ):  # Without a shell if that is safe, or else with one.
            try:
                process = subprocess.Popen(
                    argv,
                    executable=shell.locate(argv[0], env.get(b"PATH"), int(started)),
                    env=env,
                    cwd=order.cwd,
                    stdout=writer,
                    stderr=writer,
                    user=user,
                    group=group,
                    extra_groups=groups,
                    close_fds=False,  # The keeper's descriptors close by themselves at the exec.
                    start_new_session=True,  # So that it can be ended as a whole, and `kill 0` in it hits nothing else.
                )
                return process, pipe, started
            except (OSError, ValueError) as error:
                failure = error
        os.close(pipe)
        raise failure
    finally:
        os.close(writer)


class Keeper:
    def __init__(self, files: str) -> None:
        self.pipes = Pipes()  # What the commands print.
        self.daemon = DaemonConnection(
            files, self.pipes.selector
        )  # The socket to the daemon, and the unstored results.
        self.starter: Starter[Command] = Starter(
            self.pipes.wake
        )  # It calls spawn, which may block, on a thread.
        self.commands: dict[str, Command] = {}  # By their mark, which names one attempt of one run.
        self.next_sweep = 0.0
        self.is_leaving = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda number, frame: setattr(self, "is_leaving", True))
        while self.commands or (self.daemon.is_needed and not self.is_leaving):
            self.starter.rest()  # Only in a burst, to leave the processor to the starts.
            self.pipes.wait_and_read(self.seconds_to_wait())
            for message in self.daemon.receive(self.commands):
                self.obey(*message)
            for command, outcome in self.starter.turn(
                self.pipes.count
            ):  # The spawns that have returned.
                self.take_up(command, outcome)
            for command in list(self.pipes.closed):
                self.reap(command)
            if is_sweeping := time.monotonic() >= self.next_sweep:
                self.sweep()
            # Reports leave at once, unless many commands wait to start: then they gather until the next sweep.
            if is_sweeping or not self.starter.has_backlog:
                self.daemon.send()
        self.pipes.hand_over()  # Background children may print on after the keeper has gone.
        self.daemon.close()

    def seconds_to_wait(self) -> float:
        if self.starter.waiting:
            return 0
        return SWEEP_SECONDS if self.commands else 1

    def obey(self, kind: str, attempt_id: str, *details: Any) -> None:
        command = self.commands.get(attempt_id)
        if kind == "start" and not command and attempt_id not in self.daemon.results:
            order = StartRequest(attempt_id, *details)
            command = self.commands[attempt_id] = Command(order, self.daemon)
            if order.command:  # Without one, it only watches what a killed keeper left running.
                self.starter.waiting[command] = partial(spawn, order, command.environment())
        elif kind == "stop" and command and not command.is_stopping:
            command.stop(*details)
            self.next_sweep = 0
        elif kind == "disown" and command and command.order.is_leased:  # Only in a cluster.
            command.stop("lease", "its node was taken for dead", seconds=0)

    def take_up(self, command: Command, outcome: Any) -> None:
        """The outcome is what spawn returned or raised."""
        if isinstance(outcome, Exception):
            command.fail_to_start(outcome)
            return self.finish(command)
        process, pipe, started = outcome
        command.begin(process, started)
        self.pipes.add(pipe, command)
        if (
            command.order.attempt_id not in self.commands
        ):  # Its start hung for so long that it was given up.
            os.killpg(process.pid, signal.SIGKILL)

    def reap(self, command: Command) -> None:
        """A command is over when its first process exits; but one that is being stopped, when all of them have."""
        if command.process and command.process.poll() is not None and not command.is_stopping:
            self.finish(command)

    def sweep(self) -> None:
        """Catch what no pipe announces: an exit while a child holds the pipe, timeouts and stops."""
        now = time.monotonic()
        self.next_sweep = now + SWEEP_SECONDS
        for command in list(self.commands.values()):
            self.reap(command)
        for command in list(self.commands.values()):
            if self.is_leaving:
                command.stop("shutdown", "cut off by the keeper's shutdown")
            command.check_limits(now, is_waiting=command in self.starter.waiting)
            if command.is_stopping and command in self.starter.waiting:
                del self.starter.waiting[command]
                self.finish(command)
            else:
                command.report_progress()
        ending = [
            command
            for command in self.commands.values()
            if command.is_stopping or not command.order.command
        ]
        find_trees(ending)
        for command in ending:
            if command.is_gone(now):
                self.finish(command)
            elif command.is_stopping:
                command.signal_tree(now)

    def finish(self, command: Command) -> None:
        if self.commands.pop(command.order.attempt_id, None):
            self.pipes.release(command)
            command.report_end()  # Its exit status and output. The desk keeps them until the daemon has stored them.


if __name__ == "__main__":
    Keeper(sys.argv[1]).run()
