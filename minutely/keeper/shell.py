"""A shortcut: starting a shell costs as much again as most commands, so plain words go without one."""

import os
import re
from functools import lru_cache

from minutely.keeper.messages import StartRequest

PLAIN_WORDS = re.compile(r" *[\w./][\w./+-]*(?: +[\w./+=:,@%-]+)* *", re.ASCII)
# Some of these are also programs, which do not always behave as the shell's own do.
SHELL_WORDS = frozenset(
    """. alias bg break case cd chdir command continue do done echo elif else esac eval exec exit export fc fg
    fi for function getopts hash if in jobs kill local printf pwd read readonly return select set shift source
    test then time times trap type ulimit umask unalias unset until wait while""".split()  # noqa: SIM905
)


def ways_to_start(order: StartRequest) -> list[list[str]]:
    """The argument lists to try, in order. If the plain words fail, the shell says why, or knows better."""
    text = order.command
    if not isinstance(text, str):
        return [list(text or ())]
    if (
        order.shell == ["/bin/sh"]
        and PLAIN_WORDS.fullmatch(text)
        and text.split()[0] not in SHELL_WORDS
    ):
        return [text.split(), [*order.shell, "-c", text]]
    return [[*order.shell, "-c", text]]


@lru_cache(maxsize=256)
def locate(program: str, path: bytes | None, this_second: int) -> str | None:
    """Search PATH once a second, not once for each run. None leaves the search to the new process."""
    for folder in os.fsdecode(path or b"").split(":"):
        if "/" in program or not folder.startswith("/"):  # Then it depends on the working folder.
            return None
        if os.access(file := f"{folder}/{program}", os.X_OK) and os.path.isfile(file):
            return file
    return None
