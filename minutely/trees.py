"""Finds every process of a command, also those that left its group or outlived an earlier daemon."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import psutil

from minutely.command import Command

MARK_VARIABLE = "MINUTELY_MARK"


def refresh(commands: Iterable[Command]) -> None:
    """Set each command's tree: its session, all that carry its mark or were in it before, and their children."""
    by_mark = {command.mark: command for command in commands}
    if not by_mark:
        return
    by_session = {command.pid: command for command in by_mark.values() if command.pid}
    by_process = {process: command for command in by_mark.values() for process in command.tree}
    children, members = defaultdict(list), []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                children[process.ppid()].append(process)
                command = by_process.get(process) or by_session.get(os.getsid(pid))
                if command := command or by_mark.get(process.environ().get(MARK_VARIABLE, "")):
                    members.append((command, process))
    for command in by_mark.values():
        command.tree = set()
    while members:
        command, process = members.pop()
        command.tree.add(process)
        members += [(command, child) for child in children.pop(process.pid, ())]


def send(command: Command, signal_number: int) -> None:
    """To each group once, which also reaches a process that was born since the tree was read."""
    groups = set()
    for process in command.tree:
        with suppress(OSError):
            groups.add(os.getpgid(process.pid))
    for group in groups - {os.getpgrp()}:
        with suppress(OSError):
            os.killpg(group, signal_number)


def is_alive(command: Command) -> bool:
    """Whether a process that is known to be in the tree still runs. Cheaper than a refresh."""
    for process in command.tree:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def is_as_old_as(pid: int, age_seconds: float, now: float) -> bool:
    """Whether a pid from before a crash still means the same process."""
    with suppress(psutil.Error):
        return abs(now - psutil.Process(pid).create_time() - age_seconds) < 2
    return False
