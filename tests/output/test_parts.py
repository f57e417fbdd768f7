"""The pieces that keep an output whole, each by itself."""

import os
import zlib
from collections import Counter
from random import Random

import pytest

from minutely.keeper import spool as spool_module
from minutely.keeper.output import HEAD_BYTES, TAIL_BYTES, Output
from minutely.keeper.spool import COMPRESS_FROM, Spool
from minutely.output import evicting, searching
from minutely.output.evicting import Part
from minutely.output.reading import Gap, Piece


def output_with_chunks(limit, secrets=()):
    chunks = {}
    return Output(secrets, limit, lambda lines: None, chunks.__setitem__), chunks


@pytest.mark.parametrize("limit", [1000, 100_001, 131_072, 131_073, 150_000, 400_000, 10**8])
@pytest.mark.parametrize("seed", range(5))
def test_at_every_moment_all_is_kept_but_what_the_limit_leaves_out(limit, seed):
    random = Random(seed)
    output, chunks = output_with_chunks(limit)
    printed = b""
    while len(printed) < 700_000:
        data = random.randbytes(random.choice([1, 499, 20_000, 65_536, 200_000]))
        printed += data
        output.feed(data)
        start = output.head
        for offset, chunk in chunks.items():
            assert offset == len(start)
            start += chunk
        assert printed.startswith(start)
        assert printed.endswith(output.tail)
        kept = min(len(start) + len(output.tail), len(printed))
        assert kept == min(len(printed), limit)


def test_an_output_that_fits_its_head_and_tail_makes_no_chunk():
    output, chunks = output_with_chunks(10**8)
    output.feed(bytes(HEAD_BYTES + TAIL_BYTES))
    output.finish()
    output.feed(bytes(10**6))  # A background child goes on printing.
    assert (chunks, output.size) == ({}, HEAD_BYTES + TAIL_BYTES)


def test_the_spool_drops_chunks_at_its_bound_and_takes_them_again_once_it_has_room(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(spool_module, "MAX_SPOOL_BYTES", 300_000)
    spool = Spool(str(tmp_path / "x"))
    for start in range(10):
        spool.add("a.b.7", start, bytes(100_000))
    assert sorted(file.start for file in spool.files()) == [0, 1, 2]
    spool.remove(spool.files())
    monkeypatch.setattr(spool_module, "RECOUNT_SECONDS", 0)
    spool.add("a.b.7", 10, b"more")
    assert [(file.run, file.start) for file in spool.files()] == [(7, 10)]


@pytest.mark.parametrize("start", [0, COMPRESS_FROM])
def test_a_chunk_is_private_and_comes_back_whole_or_not_at_all(tmp_path, start):
    spool = Spool(str(tmp_path / "x"))
    spool.add("a.b.7", start, b"text" * 1000)
    (file,) = spool.files()
    path = tmp_path / "x.spool" / file.name
    assert path.stat().st_mode & 0o777 == 0o600
    assert zlib.decompress(spool.read_compressed(file)) == b"text" * 1000
    os.truncate(path, 10)
    assert spool.read_compressed(file) is None


@pytest.mark.parametrize(
    ("parts_by_job", "to_free", "runs"),
    [
        ({1: [10], 2: [50, 50, 50]}, 60, [20, 21]),
        ({1: [30, 30], 2: [40, 40]}, 60, [20, 10]),
        ({1: [10], 2: [50]}, 1000, [20, 10]),
        ({1: [10], 2: [50]}, 0, []),
        ({}, 10, []),
    ],
)
def test_the_largest_job_gives_way_first(parts_by_job, to_free, runs):
    def parts_of(job):
        return (Part(10 * job + number, size) for number, size in enumerate(parts_by_job[job]))

    totals = Counter({job: sum(sizes) for job, sizes in parts_by_job.items()})
    assert [part.run for part in evicting.choose(totals, parts_of, to_free)] == runs


LONG = 2 * searching.MAX_LINE_BYTES


@pytest.mark.parametrize(
    ("pieces", "found"),
    [
        ([Piece(0, b"a\nan Error, an error\nb\n")], [(2, b"an Error, an error")]),
        ([Piece(5, b"a\nerr"), Piece(10, b"or\nerror")], [(7, b"error"), (13, b"error")]),
        ([Piece(0, b"err"), Gap(5, False), Piece(8, b"or\nerror\n")], [(11, b"error")]),
        (
            [Piece(0, b"." * LONG + b"err"), Piece(LONG + 3, b"or" + b"." * 300)],
            [(LONG - 1, b".error" + b"." * 250)],
        ),
    ],
    ids=["twice in a line", "across pieces", "across a gap", "in an overlong line"],
)
def test_a_search_finds_each_line_once(pieces, found):
    assert [match[:2] for match in searching.search(pieces, b"erroR")] == found
