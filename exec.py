"""The keeper: a small program that runs the commands, so that they outlive the daemon.

The keeper knows no HTTP and no database. The daemon sends it requests over a socket, and gets
statuses back; minutely/keeper/messages.py describes that conversation. For each request, the keeper
starts a process, reads what the process prints, waits for it to exit, and reports the result.
"""

import os
import subprocess
import sys
import time

from minutely.keeper import memory, processes, shell
from minutely.keeper.batching import Batching
from minutely.keeper.command import Command, Spawned
from minutely.keeper.connection import DaemonConnection
from minutely.keeper.messages import StartRequest, StopRequest
from minutely.keeper.pipes import Pipes
from minutely.keeper.signals import Shield
from minutely.keeper.starter import Starter

CHECK_SECONDS = 0.1
IDLE_SECONDS = 1


def spawn(request: StartRequest, env: dict[bytes, bytes]) -> tuple[subprocess.Popen[bytes], int]:
    """Start a command. Return its process, and the pipe from which its output can be read."""
    user, group, other_groups = request.account or (None, None, None)
    # Standard output and standard error share one pipe, which keeps their lines in order.
    read_end, write_end = os.pipe()

    def popen(arguments: list[str], program: str | None = None) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            arguments,
            executable=program,
            env=env,
            cwd=request.cwd,
            stdout=write_end,
            stderr=write_end,
            user=user,
            group=group,
            extra_groups=other_groups,
            # Python opens every descriptor so that it closes by itself when a new program starts.
            close_fds=False,
            # In a session of its own, the command can be ended as a whole, and its `kill 0` hits
            # nothing else.
            start_new_session=True,
        )

    try:
        if user is not None:
            os.fchown(write_end, user, -1)  # Otherwise that user could not open /dev/stdout.
        process = shell.try_shortcut(popen, request, env)
        if process is None:
            process = popen(shell.arguments(request))
    except Exception:
        os.close(read_end)
        raise
    finally:
        os.close(write_end)
    return process, read_end


class Keeper:
    """One loop looks after all the commands."""

    def __init__(self, path_prefix: str) -> None:
        self.commands: dict[str, Command] = {}  # By attempt id.
        self.shield = Shield()
        self.memory_kills = memory.MemoryKills()
        self.pipes = Pipes()
        self.daemon = DaemonConnection(path_prefix, self.pipes, self.commands)
        self.starter = Starter(spawn, self.pipes)
        self.batching = Batching(self.pipes, self.starter, self.daemon)
        self.next_check = 0.0

    def run(self) -> None:
        """Work until neither a command nor a daemon is left."""
        while self.commands or self.daemon.is_present:
            # This returns when a command prints or exits, or when the daemon sends a request.
            self.batching.wait_and_read(CHECK_SECONDS if self.commands else IDLE_SECONDS)
            for request in self.daemon.receive():
                if isinstance(request, StartRequest):
                    self.start(request)
                else:
                    self.stop(request)
            for command, outcome in self.starter.collect():
                self.note_start(command, outcome)
            self.finish_exited(list(self.pipes.closed))
            if time.monotonic() >= self.next_check:
                self.check_all()
            self.batching.send_statuses()
        self.pipes.hand_over()
        self.daemon.close()

    def start(self, request: StartRequest) -> None:
        command = Command(request, self.daemon)
        self.commands[request.attempt_id] = command
        if not command.is_orphan:
            self.starter.add(command)  # The starter calls spawn(), which may block, on a thread.

    def stop(self, request: StopRequest) -> None:
        command = self.commands.get(request.attempt_id)
        if command and not command.is_stopping:
            command.stop(request.cause, request.reason)
            self.next_check = 0

    def note_start(self, command: Command, outcome: Spawned | Exception) -> None:
        """Take in what came of spawn(): a process, or the reason why there is none."""
        if isinstance(outcome, Exception):
            command.fail_to_start(outcome)
            self.finish(command)
        else:
            command.begin(outcome)
            self.pipes.add(outcome.pipe, command)

    def finish_exited(self, commands: list[Command]) -> None:
        """A command is over when its first process exits, unless it is being stopped."""
        for command in commands:
            if command.has_exited() and not command.is_stopping:
                self.finish(command)

    def check_all(self) -> None:
        """Notice what no pipe announces, such as a timeout or an exit that leaves the pipe open."""
        now = time.monotonic()
        self.next_check = now + CHECK_SECONDS
        self.memory_kills.look()
        memory.reset_own_peak()
        self.finish_exited(list(self.commands.values()))
        for command in list(self.commands.values()):
            command.check_limits(now)
            if command.is_stopping and self.starter.withdraw(command):
                self.finish(command)
            else:
                command.report_progress(now)
        self.end_process_trees(now)

    def end_process_trees(self, now: float) -> None:
        """A command that is being stopped is over only when all of its processes have gone."""
        ending = [command for command in self.commands.values() if command.waits_for_its_tree]
        processes.refresh([command.tree for command in ending])
        for command in ending:
            if command.is_gone():
                self.finish(command)
            elif command.is_stopping:
                command.signal_tree(now)  # TERM at first, and KILL if that does not help.

    def finish(self, command: Command) -> None:
        """Report the exit status and the output. They are kept until the daemon has stored them."""
        if self.commands.pop(command.request.attempt_id, None):
            self.pipes.release(command)
            command.report_end(self.shield.is_machine_stopping(), self.memory_kills)


if __name__ == "__main__":
    Keeper(sys.argv[1]).run()
