"""Prints the output of runs as it comes, by polling the API."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import click

from minutely.cli.tables import cell
from minutely.http.client import api

# Polls start quickly, for a short command, and slow down for a long one.
FIRST_PAUSE_SECONDS = 0.005
LONGEST_PAUSE_SECONDS = 0.25
WINDOW_BYTES = 4 << 20  # One request reads no more, so memory stays flat.


class Window(NamedTuple):
    """A part of an attempt's output."""

    content: bytes
    next_offset: int
    output_size: int


def follow_flow(flow_id: int, prints_output: bool) -> Any:
    """Wait for a flow to end, and return it. Its steps are printed in the order of their starts."""
    printed: set[int] = set()
    pause = FIRST_PAUSE_SECONDS
    while True:
        flow = api().call("GET", "flows", flow_id)
        steps = flow["runs"]
        if prints_output:
            new_steps = [step for step in steps if _began(step) and step["id"] not in printed]
            for step in sorted(new_steps, key=_began):
                _print_step(step, has_heading=len(steps) > 1)
                printed.add(step["id"])
        if all(step["ended"] for step in steps):
            return flow
        pause = _longer(pause)
        time.sleep(pause)


def print_output(run: Any, attempt: int) -> None:
    """Print what an attempt has written so far."""
    for window in _windows(run, attempt, offset=0):
        click.echo(window.content, nl=False)


def follow_output(run: Any, attempt: int) -> bool:
    """Print this attempt and the later ones until the run ends. Tell whether a line is open."""
    offset = 0
    pause = 0.0  # No pause at first, since the run may have ended since it was read.
    is_line_open = False
    while True:
        for window in _windows(run, attempt, offset):
            click.echo(window.content, nl=False)
            offset = window.next_offset
            if window.content:
                is_line_open = not window.content.endswith(b"\n")
        if attempt < run["attempt"]:
            attempt += 1
            offset = 0
        elif run["ended"]:
            return is_line_open
        time.sleep(pause)
        pause = _longer(pause)
        # The state is read before the output, so that no output can come after the end is seen.
        run = api().call("GET", "runs", run["id"])


def title(step: Any) -> str:
    name = step["name"] or f"job {step['job']}"
    return f"{cell(name)} (run {step['id']})"


def _began(step: Any) -> str:
    """When a step started, or ended without a start. It is empty while the step waits."""
    return str(step["started"] or step["ended"] or "")


def _print_step(step: Any, has_heading: bool) -> None:
    if has_heading and step["started"]:
        click.echo(f"== {title(step)}")
    elif has_heading:
        click.echo(f"== {title(step)} {step['state']}: {cell(step['reason'])}")
    is_line_open = follow_output(step, attempt=1)
    if has_heading and is_line_open:
        click.echo()


def _windows(run: Any, attempt: int, offset: int) -> Iterator[Window]:
    """Yield the output from `offset` up to the size that it has at the first request."""
    window = _fetch_window(run, attempt, offset)
    size = window.output_size
    yield window
    while window.next_offset < min(size, window.output_size):
        window = _fetch_window(run, attempt, window.next_offset)
        yield window


def _fetch_window(run: Any, attempt: int, offset: int) -> Window:
    content, response = api().fetch(
        "GET", "runs", run["id"], "output", offset=offset, limit=WINDOW_BYTES, attempt=attempt
    )
    next_offset = int(response.getheader("X-Next-Offset", "0"))
    return Window(content, next_offset, int(response.getheader("X-Output-Size", "0")))


def _longer(pause: float) -> float:
    return min(max(2 * pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
