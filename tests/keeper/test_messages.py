"""The parts of the keeper's protocol that need no keeper."""

import socket

import pytest

from minutely.executors.base import AttemptId
from minutely.keeper import messages
from minutely.keeper.messages import Status


def progress(name, size):
    return Status(name, started=1, tail=b"x" * size)


def result(name, size):
    return Status(name, started=1, ended=2, tail=b"x" * size)


@pytest.mark.parametrize(
    ("statuses", "chosen"),
    [
        ([progress("a", 4), result("b", 4)], "ab"),
        ([progress("a", 10), progress("b", 10), result("c", 0)], "ca"),
        ([result("a", 10), result("b", 10), result("c", 1)], "ca"),
        ([progress("a", 1), result("b", 50)], "b"),
        ([progress("a", 8), progress("b", 8), progress("c", 1)], "ab"),
    ],
)
def test_results_go_before_progress_and_small_ones_first(statuses, chosen):
    urgent = messages.most_urgent(statuses, max_bytes=10)
    assert "".join(status.attempt_id for status in urgent) == chosen


@pytest.mark.parametrize(
    ("text", "kind", "claimed_by", "run"),
    [
        ("1f2e3d.a0b1c2-17.5", "command", "a0b1c2", 5),
        ("call.a0b1c2-17.6", "call", "a0b1c2", 6),
        ("none.none.7", "command", "none", 7),  # A run that format 1 stored.
    ],
)
def test_an_attempt_id_keeps_its_stored_text(text, kind, claimed_by, run):
    attempt_id = AttemptId.parse(text)
    assert (attempt_id.kind, attempt_id.claimed_by, attempt_id.run) == (kind, claimed_by, run)
    assert str(attempt_id) == text


def test_a_long_socket_path_needs_no_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "OPEN_FILES_FOLDER", str(tmp_path / "no-proc"))
    folder = tmp_path / ("long" * 50)
    folder.mkdir()
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        with messages.short_path(str(folder / "minutely.sock")) as path:
            listener.bind(path)
        listener.listen()
        with messages.short_path(str(folder / "minutely.sock")) as path:
            client.connect(path)
    assert "proc" not in path
    assert (folder / "minutely.sock").is_socket()
