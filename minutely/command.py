"""A command: what the scheduler hands to the runner, and what the runner hands back."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from minutely.job import Spec
from minutely.output import Output
from minutely.rows import State

if TYPE_CHECKING:
    import psutil

KILL_AFTER_SECONDS = 5
PLAIN_WORDS = re.compile(r" *[\w./][\w./+-]*(?: +[\w./+=:,@%-]+)* *", re.ASCII)
# Some of these are also programs, which do not always behave as the shell's own do.
SHELL_WORDS = frozenset(
    """. alias bg break case cd chdir command continue do done echo elif else esac eval exec exit export fc fg
    fi for function getopts hash if in jobs kill local printf pwd read readonly return select set shift source
    test then time times trap type ulimit umask unalias unset until wait while""".split()  # noqa: SIM905
)


@dataclass(eq=False, slots=True)
class Command:
    """Its times are monotonic."""

    run: int
    attempt: int
    spec: Spec
    env: dict[bytes, bytes]
    mark: str
    output: Output
    slow_after_seconds: float | None = None
    stored_size: int = -1
    # Set by the runner
    process: "subprocess.Popen[bytes] | None" = None
    pid: int | None = None
    pipe: int | None = None
    started: float = 0
    ended: float = 0
    exit_code: int | None = None
    verdict: tuple[State, str | None] | None = None
    kill_at: float = math.inf
    has_had_term: bool = False
    tree: "set[psutil.Process]" = field(default_factory=set)

    def stop(self, state: State, reason: str, seconds: float = KILL_AFTER_SECONDS) -> None:
        """Have the runner end all its processes: TERM, then KILL after `seconds`. The first reason stands."""
        self.verdict = self.verdict or (state, reason)
        self.kill_at = min(self.kill_at, time.monotonic() + seconds)

    @property
    def is_stopping(self) -> bool:
        return self.kill_at < math.inf

    def conclude(self, status: int | None) -> None:
        """Take in the status of its first process, which is negative after a signal."""
        if status is None:
            return
        self.exit_code = status if status >= 0 else 128 - status  # As in a shell.
        problem = f"exit status {status}" if status > 0 else f"killed by signal {-status}" if status else None
        problem = problem or self.output.problem
        self.verdict = self.verdict or ("failed" if problem else "succeeded", problem)

    def summary(self) -> str:
        assert self.verdict
        state, reason = self.verdict
        because = f" reason={json.dumps(reason)}" if reason else ""
        return f"{state} exit_code={self.exit_code} seconds={self.ended - self.started:.3f}{because}"

    def spellings(self) -> list[list[str]]:
        """The argument lists to try, in order. Starting a shell costs as much again as most commands."""
        text, shell = self.spec.exec, self.spec.shell
        if not isinstance(text, str):
            return [list(text)]
        if shell != "/bin/sh":
            return [[*shlex.split(shell), "-c", text]]
        if PLAIN_WORDS.fullmatch(text) and (words := text.split())[0] not in SHELL_WORDS:
            return [words, [shell, "-c", text]]
        return [[shell, "-c", text]]


@lru_cache(maxsize=256)
def locate(program: str, path: bytes | None, this_second: int) -> str | None:
    """Search PATH once a second, not once for each run. None leaves the search to the new process."""
    folders = os.fsdecode(path or b"")
    is_absolute = all(folder.startswith("/") for folder in folders.split(":"))  # Else it depends on cwd.
    return shutil.which(program, path=folders) if is_absolute and "/" not in program else None
