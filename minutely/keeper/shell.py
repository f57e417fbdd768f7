"""How a job's `exec` becomes a list of arguments, and a shortcut that leaves out the shell.

Starting a shell costs as much again as most commands do. A line of plain words means the same
with or without one, so such a line is started directly.
"""

import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import lru_cache

from minutely.keeper.messages import StartRequest, what_is_short

PLAIN_WORDS = re.compile(r" *[\w./][\w./+-]*(?: +[\w./+=:,@%-]+)* *", re.ASCII)
# Some of these are also programs, which do not always behave as the shell's own commands do.
SHELL_WORDS = frozenset(
    """. alias bg break case cd chdir command continue do done echo elif else esac eval exec exit
    export fc fg fi for function getopts hash if in jobs kill local printf pwd read readonly return
    select set shift source test then time times trap type ulimit umask unalias unset until wait
    while""".split()  # noqa: SIM905
)


def arguments(request: StartRequest) -> list[str]:
    """A string is given to the job's shell. A list is the program and its arguments."""
    if isinstance(request.command, str):
        return [*request.shell, "-c", request.command]
    return list(request.command or ())


def try_shortcut(
    popen: Callable[..., subprocess.Popen[bytes]], request: StartRequest, env: dict[bytes, bytes]
) -> subprocess.Popen[bytes] | None:
    """Start the command directly, if it needs no shell.

    Return None if it needs one, and also if the start fails: the shell then says why, or knows
    better, as it does for a script with no first line.
    """
    words = _plain_words(request)
    if not words:
        return None
    program = _locate(words[0], env.get(b"PATH"), int(time.monotonic()))
    try:
        return popen(words, program)
    except (OSError, ValueError) as error:
        if what_is_short(error):
            raise  # A shell might just fit, and would then fail to start the program.
        return None


def _plain_words(request: StartRequest) -> list[str] | None:
    if not isinstance(request.command, str):
        return arguments(request)
    if request.shell != ["/bin/sh"] or not PLAIN_WORDS.fullmatch(request.command):
        return None
    words = request.command.split()
    return None if words[0] in SHELL_WORDS else words


@lru_cache(maxsize=256)
def _locate(program: str, path: bytes | None, this_second: int) -> str | None:
    """Search PATH once a second, not once for each run. None leaves the search to subprocess."""
    if "/" in program:
        return None
    for folder in os.fsdecode(path or b"").split(":"):
        if not os.path.isabs(folder):  # Then the answer depends on the command's working folder.
            return None
        file = f"{folder}/{program}"
        if os.access(file, os.X_OK) and os.path.isfile(file):
            return file
    return None
