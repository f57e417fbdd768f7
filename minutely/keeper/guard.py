"""If the keeper is killed, nobody would end the commands that another node is about to start again. A shell does."""

import subprocess
from contextlib import suppress

# It waits for the end of its input. A line that was cut off has no space at its end, and so is not believed.
SCRIPT = "groups=$(grep ' $' | tail -n 1); [ -z \"${groups# }\" ] || kill -KILL $groups"


class Guard:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def cover(self, group: int, is_covered: bool) -> None:
        self._groups.add(group) if is_covered else self._groups.discard(group)
        with suppress(OSError):
            if not self._shell or self._shell.poll() is not None:
                self._shell = subprocess.Popen(
                    SCRIPT, shell=True, stdin=subprocess.PIPE, start_new_session=True
                )
            assert self._shell.stdin
            self._shell.stdin.write(
                "".join(f" -{group}" for group in self._groups).encode() + b" \n"
            )
            self._shell.stdin.flush()
