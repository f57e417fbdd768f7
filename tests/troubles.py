"""What goes wrong with a machine: a small disk, and a clock that steps."""

import glob
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import ROOT, until

APP = [sys.executable, str(ROOT / "app.py")]
FAKETIME = next(iter(glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")), None)
HAS_NAMESPACES = (
    subprocess.run("unshare -pfm true", shell=True, capture_output=True).returncode == 0
)


@contextmanager
def small_disk(folder, megabytes):
    """Mount a tmpfs in a namespace of its own, and give the program that starts a daemon there."""
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m,mode=700 tmpfs "$0" && exec cat'
    with subprocess.Popen(
        ["unshare", "-m", "sh", "-c", script, folder], stdin=subprocess.PIPE
    ) as holder:
        until(lambda: str(folder) in Path(f"/proc/{holder.pid}/mounts").read_text())
        yield (
            ["nsenter", "-m", "-t", str(holder.pid), f"--wd={folder.parent}", *APP],
            f"/proc/{holder.pid}/root{folder}",
        )


@contextmanager
def filled(folder):
    """The disk of `folder` has no room left."""
    filler = Path(folder, "filler")
    with filler.open("wb", buffering=0) as file:
        for size in (1 << 24, 1 << 18, 1 << 12):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
    try:
        yield
    finally:
        filler.unlink()


class Clock:
    """The wall clock of the processes that are started with `env`."""

    def __init__(self, folder, name="clock"):
        self.path, self.offset = folder / name, 0
        # libfaketime breaks the absolute clock_nanosleep behind time.sleep.
        if not (
            repair := folder / "sitecustomize.py"
        ).exists():  # Another clock's daemon may be reading it.
            repair.write_text(
                "import select, time; time.sleep = lambda s: select.select([], [], [], s)"
            )
        self.env = {
            "LD_PRELOAD": FAKETIME,
            "FAKETIME_TIMESTAMP_FILE": str(self.path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
            "PYTHONPATH": str(folder),
        }
        self.step(0)

    def step(self, seconds):
        self.offset += seconds
        draft = self.path.with_suffix(".new")
        draft.write_text(f"{self.offset:+d}\n")
        draft.replace(self.path)
