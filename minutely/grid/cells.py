"""What a cell shows: the worst state among a job's firings of one date. No database is used."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

# These are in order, with the worst first. All but two are the states of a run: "no_run" is for a
# firing that was due and has no run, and "not_needed" for one that `on` or `when` switched off.
CellState = Literal[
    "failed",
    "timed_out",
    "lost",
    "cancelled",
    "skipped",
    "no_run",
    "running",
    "queued",
    "waiting",
    "succeeded",
    "not_needed",
]
RANKS = {state: rank for rank, state in enumerate(get_args(CellState))}
CAN_BE_RETRIED = ("failed", "timed_out", "lost", "cancelled")


class Outcome(NamedTuple):
    """What came of one firing of one job."""

    state: CellState
    run: int
    flow: int


class Cell(Struct, omit_defaults=True, gc=False):
    """One job on one date. A field that does not apply is left out."""

    state: CellState
    run: int | None = None  # This is the latest run that has the cell's state.
    no_run_at: str | None = None  # This is the first due time of the date that has no run.
    counts: dict[CellState, int] | None = None  # This is set if several firings have runs.
    failed_flows: tuple[int, ...] = ()


def counting_outcome(one: Outcome, other: Outcome) -> Outcome:
    """Of two runs for one firing, the later flow's counts. Of two shards, the worse one does."""
    if one.flow != other.flow:
        return one if one.flow > other.flow else other
    return min(one, other, key=_worst_and_latest_first)


def cell_of(outcomes: Sequence[Outcome], no_run_at: str | None) -> Cell | None:
    """The cell for the firings of a date. A date on which nothing was due or run has none."""
    if not outcomes:
        return Cell("no_run", no_run_at=no_run_at) if no_run_at else None
    shown = min(outcomes, key=_worst_and_latest_first)
    cell = Cell(shown.state, shown.run, no_run_at)
    if shown.state in CAN_BE_RETRIED:
        failed = [each.flow for each in outcomes if each.state in CAN_BE_RETRIED]
        cell.failed_flows = tuple(sorted(failed))
    if len(outcomes) > 1:
        cell.counts = Counter(each.state for each in outcomes)
    if no_run_at and RANKS["no_run"] < RANKS[shown.state]:
        cell.state = "no_run"
        cell.run = None
    return cell


def _worst_and_latest_first(outcome: Outcome) -> tuple[int, int]:
    return RANKS[outcome.state], -outcome.run
