"""Finding all the processes of a command, so that a timeout or a cancel ends every one.

A process belongs to a command if any of these holds:

- It is in the command's session.
- Its environment has the command's MINUTELY_MARK.
- Its standard output or standard error is the command's pipe.
- It belonged to the command when we last looked, or its parent belongs to it now.

Without /proc, as on a Mac, only the command's process group can be found.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

MARK_PREFIX = b"MINUTELY_MARK="


class Process(NamedTuple):
    pid: int
    start_time: bytes  # Process ids are used again, so the id alone does not name a process.
    parent: int
    group: int
    session: int


class ProcessTree:
    """The processes of one command, as refresh() last found them."""

    def __init__(self, mark: bytes, session: int | None = None) -> None:
        self.mark = mark
        self.session = session
        self.pipe_inode: int | None = None
        self.members: list[Process] = []

    def send(self, number: signal.Signals) -> None:
        """Signal each process group, which also reaches a process born since the last refresh."""
        groups = {process.group for process in self.members}
        for group in groups - {os.getpgrp()}:
            with suppress(OSError):  # The group has gone, or is another user's.
                os.killpg(group, number)


def refresh(trees: list[ProcessTree]) -> None:
    """Find the members of all these trees, in one pass over the machine's processes."""
    if not trees:
        return
    everyone = list(_all_processes())
    if not everyone:
        for tree in trees:
            tree.members = _process_group(tree)
        return
    owners = _Owners(trees)
    children = defaultdict(list)
    found = []
    for process in everyone:
        owner = owners.of(process)
        if owner:
            found.append((owner, process))
        else:
            children[process.parent].append(process)
    for tree in trees:
        tree.members = []
    while found:
        tree, process = found.pop()
        tree.members.append(process)
        for child in children.pop(process.pid, ()):
            found.append((tree, child))


def kill(trees: list[ProcessTree]) -> None:
    refresh(trees)
    for tree in trees:
        tree.send(signal.SIGKILL)


def live_marks() -> set[bytes]:
    """The marks that the processes of this machine carry."""
    marks = (_mark_of(process.pid) for process in _all_processes())
    return {mark for mark in marks if mark}


class _Owners:
    """Tells which tree a process belongs to by its own traits, without regard to its parent."""

    def __init__(self, trees: list[ProcessTree]) -> None:
        self._by_session = {tree.session: tree for tree in trees}
        self._by_mark = {tree.mark: tree for tree in trees}
        self._by_pipe = {f"pipe:[{tree.pipe_inode}]": tree for tree in trees if tree.pipe_inode}
        self._by_history = {}
        for tree in trees:
            for process in tree.members:
                self._by_history[process.pid, process.start_time] = tree

    def of(self, process: Process) -> ProcessTree | None:
        return (
            self._by_history.get((process.pid, process.start_time))
            or self._by_session.get(process.session)
            or self._by_mark.get(_mark_of(process.pid))
            or self._of_output(process.pid)
        )

    def _of_output(self, pid: int) -> ProcessTree | None:
        if not self._by_pipe:
            return None
        for descriptor in (1, 2):
            with suppress(OSError):
                target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
                if target in self._by_pipe:
                    return self._by_pipe[target]
        return None


def _all_processes() -> Iterator[Process]:
    """Every process that has not exited. There are none where /proc cannot be read."""
    try:
        names = os.listdir("/proc")
    except OSError:
        return
    for name in filter(str.isdigit, names):
        # The fields are those of proc_pid_stat(5). The name, in brackets, may hold spaces.
        _, _, after_name = _read(f"/proc/{name}/stat").rpartition(b")")
        if after_name:
            state, parent, group, session, *others = after_name.split()
            if state != b"Z":
                yield Process(int(name), others[15], int(parent), int(group), int(session))


def _process_group(tree: ProcessTree) -> list[Process]:
    """A stand-in for the members of the command's first process group, if it has any."""
    if tree.session is None:
        return []
    try:
        os.killpg(tree.session, 0)
    except OSError:
        return []
    return [Process(tree.session, b"", parent=0, group=tree.session, session=tree.session)]


def _mark_of(pid: int) -> bytes:
    for variable in _read(f"/proc/{pid}/environ").split(b"\0"):
        if variable.startswith(MARK_PREFIX):
            return variable.removeprefix(MARK_PREFIX)
    return b""


def _read(path: str) -> bytes:
    """The file is empty to us if its process has gone, or is another user's."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
