"""Floods of output take turns, so that they hold up nothing else."""

import os
import signal
from unittest import mock

from minutely.keeper import pipes


def test_when_the_time_for_reading_is_short_every_pipe_still_gets_its_turn(monkeypatch):
    monkeypatch.setattr(pipes, "MAX_READING_SECONDS", -1)
    monkeypatch.setattr(pipes, "READ_BYTES", 1)
    monkeypatch.setattr(signal, "set_wakeup_fd", mock.Mock())
    monkeypatch.setattr(signal, "signal", mock.Mock())
    reader = pipes.Pipes()
    commands = [mock.Mock(last_read_at=0) for _ in range(3)]
    for command in commands:
        read_end, write_end = os.pipe()
        reader.add(read_end, command)
        os.write(write_end, b"flood")
        os.close(write_end)
    for _ in range(6):
        reader.wait_and_read(0)
    assert [command.output.feed.call_count for command in commands] == [2, 2, 2]
