"""The spool: a folder in which the middle of a long output waits until a daemon has stored it.

Each chunk of output is a file of its own, which appears whole or not at all. So the writer and the
daemon need no lock, and the spool shrinks with each chunk that is stored. A chunk for which there
is no room is dropped. Its command goes on, and the reader of the output is shown the gap.
"""

import math
import os
import re
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

MAX_SPOOL_BYTES = 2_000_000_000
MIN_FILE_BYTES = 64 << 10  # No file counts for less, which bounds the number of files too.
RESERVE_BYTES = 64 << 20  # So much of the disk is left free, or half of a very small disk.
RECOUNT_SECONDS = 1
# Up to this offset the daemon does the compressing, so a burst of commands ends without that work.
# Beyond it the writer does, which slows a flood to about the pace at which it can be stored.
COMPRESS_FROM = 1 << 20
COMPRESSION_LEVEL = 1
FILE_NAME = re.compile(r"(.+\.(\d+))_(\d+)_(\d+)_(\d+)_(\d+)\.(raw|zlib|part)")


class ChunkFile(NamedTuple):
    """A file of the spool. Its name says all of this."""

    name: str
    attempt_id: str
    run: int
    start: int  # The chunk's offset in the output.
    size: int  # The chunk's length before compression.
    file_size: int
    checksum: int
    kind: str  # "raw", "zlib", or "part" while the file is being written.


class Spool:
    def __init__(self, path_prefix: str) -> None:
        self.folder = f"{path_prefix}.spool"
        self._used_bytes = 0
        self._counted_at = -math.inf

    def add(self, attempt_id: str, start: int, chunk: bytes) -> None:
        """Keep a chunk if there is room. This never fails, and never waits for room."""
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkdir(self.folder, 0o700)
            if self._is_below_bound() and self.disk_has_room():
                self._write(attempt_id, start, chunk)

    def files(self) -> list[ChunkFile]:
        try:
            names = os.listdir(self.folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [_chunk_file(match) for match in map(FILE_NAME.fullmatch, names) if match]

    def read_compressed(self, file: ChunkFile) -> bytes | None:
        """Return None if the chunk is gone, or if a crash of the machine has damaged it."""
        try:
            with open(os.path.join(self.folder, file.name), "rb") as stream:
                content = stream.read()
        except FileNotFoundError:
            return None
        if zlib.crc32(content) != file.checksum:
            return None
        return zlib.compress(content, COMPRESSION_LEVEL) if file.kind == "raw" else content

    def remove(self, files: list[ChunkFile]) -> None:
        for file in files:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, file.name))

    def disk_has_room(self) -> bool:
        disk = os.statvfs(self.folder)
        reserve = min(RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 2)
        return disk.f_bavail * disk.f_frsize >= reserve

    def _is_below_bound(self) -> bool:
        """The daemon removes files, and adds those of calls. So the count is made anew at times."""
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._counted_at = time.monotonic()
            self._used_bytes = sum(max(file.file_size, MIN_FILE_BYTES) for file in self.files())
        return self._used_bytes < MAX_SPOOL_BYTES

    def _write(self, attempt_id: str, start: int, chunk: bytes) -> None:
        kind = "raw" if start < COMPRESS_FROM else "zlib"
        content = chunk if kind == "raw" else zlib.compress(chunk, COMPRESSION_LEVEL)
        stem = f"{attempt_id}_{start}_{len(chunk)}_{len(content)}_{zlib.crc32(content)}"
        path = os.path.join(self.folder, stem)
        self._used_bytes += max(len(content), MIN_FILE_BYTES)
        with open(f"{path}.part", "wb", opener=_open_privately) as stream:
            stream.write(content)
        os.rename(f"{path}.part", f"{path}.{kind}")


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _chunk_file(match: re.Match[str]) -> ChunkFile:
    attempt_id, *numbers, kind = match.groups()
    run, start, size, file_size, checksum = map(int, numbers)
    return ChunkFile(match.string, attempt_id, run, start, size, file_size, checksum, kind)
