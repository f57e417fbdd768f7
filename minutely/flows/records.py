"""A row for each firing of a workflow, so that flows can be listed and counted without reading their runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, cast

from minutely.store import events
from minutely.store.rows import FAILURES, Run
from minutely.store.session import Session

FlowState = Literal[
    "waiting", "queued", "running", "paused", "succeeded", "failed", "cancelled", "skipped"
]
COLUMNS = ("id", "job", "state", "ended")
JUST_ENDED = """WHERE flow IN (SELECT id FROM flows WHERE id IN ? AND ended IS NULL AND NOT EXISTS (
    SELECT 1 FROM runs step WHERE root = flows.job AND step.ended IS NULL AND flow + 0 = flows.id))"""


def state_of(steps: Sequence[Run]) -> FlowState:
    if active := [step for step in steps if not step.ended]:
        if active[0].is_paused:
            return "paused"
        return (
            "running"
            if any(step.first_started for step in steps)
            else cast("FlowState", steps[0].state)
        )
    states = {step.state for step in steps}
    if states.intersection(FAILURES):
        return "failed"
    if "cancelled" in states:
        return "cancelled"
    if any(
        step.cause == "blocked" for step in steps
    ):  # By a run that seemed lost, and came back too late.
        return "failed"
    return (
        "succeeded"
        if "succeeded" in states and all(step.cause != "paused" for step in steps)
        else "skipped"
    )


def begin(db: Session, runs: list[Run]) -> None:
    firsts = {run.id: run for run in runs if run.id == run.flow and _is_in_workflow(db, run)}
    rows = [(run.id, run.job, "running", None) for run in firsts.values()]
    db.insert("flows", COLUMNS, rows, "ON CONFLICT (id) DO NOTHING")


def end(db: Session, ended: list[Run]) -> None:
    ids = list({run.flow for run in ended if _is_in_workflow(db, run)})
    flows = defaultdict(list)
    for run in db.find(Run, JUST_ENDED, ids) if ids else ():
        flows[run.flow].append(run)
    rows = [
        (id, runs[0].root, state_of(runs), max(run.ended or 0 for run in runs))
        for id, runs in flows.items()
    ]
    db.insert(
        "flows",
        COLUMNS,
        rows,
        "ON CONFLICT (id) DO UPDATE SET state = excluded.state, ended = excluded.ended",
    )
    for row in rows:
        db.emit(events.FLOW_RESULT, events.FlowResult(row[2], row[3], 1))


def reopen(db: Session, runs: list[Run]) -> None:
    ids = list({run.flow for run in runs})
    for row in db.query("SELECT state, ended FROM flows WHERE id IN ? AND ended IS NOT NULL", ids):
        db.emit(events.FLOW_RESULT, events.FlowResult(row[0], row[1], -1))
    db.change(
        "UPDATE flows SET state = 'running', ended = NULL WHERE id IN ? AND ended IS NOT NULL", ids
    )


def keep_pauses(db: Session, reclaimed: list[Run]) -> None:
    db.change(
        "UPDATE flows SET state = 'paused' WHERE id IN ?",
        [run.flow for run in reclaimed if run.is_paused],
    )


def _is_in_workflow(db: Session, run: Run) -> bool:
    job = db.job_of(run)
    return job.is_followed or bool(job.spec.after or run.parents)
