"""The table `flows`, by which flows can be listed and counted without reading their runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, cast

from minutely.flows import queries
from minutely.store import events
from minutely.store.events import FlowResult
from minutely.store.rows import FAILURES, Run
from minutely.store.session import Session

FlowState = Literal[
    "waiting", "queued", "running", "paused", "succeeded", "failed", "cancelled", "skipped"
]


def state_of(steps: Sequence[Run]) -> FlowState:
    """The state of a flow, from all its runs in the order of their ids."""
    active = [step for step in steps if not step.ended]
    if not active:
        return _result_of(steps)
    if active[0].is_paused:
        return "paused"
    if any(step.cause == "turn" for step in active):
        return "waiting"
    if any(step.first_started for step in steps):
        return "running"
    return cast("FlowState", steps[0].state)


def end_of(steps: Sequence[Run]) -> float | None:
    """When a flow's last run ended, or None if one has not."""
    ends = [step.ended for step in steps if step.ended]
    return max(ends) if len(ends) == len(steps) else None


def begin(db: Session, firsts: list[Run]) -> None:
    queries.insert_flows(db, [run for run in firsts if _is_in_workflow(db, run)])


def end(db: Session, ended: list[Run]) -> None:
    """Record the result of each flow whose last run has now ended."""
    flows = _runs_by_flow(db, [run for run in ended if _is_in_workflow(db, run)])
    rows: list[tuple[int, int, str, float]] = []
    for id, steps in flows.items():
        end_time = end_of(steps)
        if end_time:
            state = _result_of(steps)
            rows.append((id, steps[0].root, state, end_time))
            db.emit(events.FLOW_RESULT, FlowResult(state, end_time, 1))
    queries.end_flows(db, rows)


def reopen(db: Session, runs: list[Run]) -> None:
    for state, ended in queries.reopen_flows(db, list({run.flow for run in runs})):
        db.emit(events.FLOW_RESULT, FlowResult(state, ended, -1))
    # A run may have ended again at once, and `end` may have heard of that first.
    current = db.get_many(Run, [run.id for run in runs]).values()
    end(db, [run for run in current if run.ended])


def keep_pauses(db: Session, reclaimed: list[Run]) -> None:
    """A flow that was paused when its run seemed lost is paused again."""
    queries.set_flows_paused(db, [run.flow for run in reclaimed if run.is_paused], True)


def prune(db: Session, firsts: list[Run]) -> None:
    queries.delete_flows(db, [run.flow for run in firsts])


def _runs_by_flow(db: Session, ended: list[Run]) -> dict[int, list[Run]]:
    """All the runs of those of these runs' flows that may have ended."""
    flows = defaultdict(list)
    larger_flows = set()
    for run in ended:
        is_whole_flow = run.id == run.flow and not run.followers and run.shards <= 1
        if is_whole_flow and run.started:  # Its flow was going until now, so no query need ask.
            flows[run.flow] = [run]
        else:
            larger_flows.add(run.flow)
    for run in queries.runs_of_idle_flows(db, larger_flows):
        flows[run.flow].append(run)
    return flows


def _result_of(steps: Sequence[Run]) -> FlowState:
    states = {step.state for step in steps}
    causes = {step.cause for step in steps}
    if states.intersection(FAILURES):
        return "failed"
    if "cancelled" in states:
        return "cancelled"
    if "blocked" in causes:  # A run seemed lost, and came back too late for the steps below it.
        return "failed"
    if "succeeded" in states and "paused" not in causes:
        return "succeeded"
    return "skipped"


def _is_in_workflow(db: Session, run: Run) -> bool:
    job = db.job_of(run)
    return job.is_followed or bool(job.spec.after or run.parents)
