"""A step that is run for a date takes what the steps above it left in that date's flow."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from minutely.core import variables
from minutely.flows import ledger, links, queries
from minutely.flows.links import Links
from minutely.flows.timetable import Firing
from minutely.store.rows import Edge, Job, Run
from minutely.store.session import Session


def find(db: Session, job: Job, firings: Sequence[Firing]) -> dict[str, list[Run]]:
    """By a firing's key, the runs in the history that this step and those below it follow.

    The first job's run stands in for steps that have none, as in a flow that still waits.
    There are none for a job that begins a flow, or for a date on which the flow never fired.
    """
    if not job.is_step:
        return {}
    keys = {each.key for each in firings}
    above = _jobs_above(db, job)
    first = links.firsts_of_flows(db, [job.id])[job.id]
    latest: dict[str, dict[int, list[Run]]] = defaultdict(dict)
    for run in queries.runs_of_jobs(db, above | {first}):
        key = ledger.key_of(run)
        if key and key in keys:
            latest[key][run.job] = _with(latest[key].get(run.job, []), run)
    found = {key: _inputs(by_job, above) for key, by_job in latest.items()}
    variables.preload(db, chain.from_iterable(found.values()))
    return found


def first_not_done(job: Job, inputs: Sequence[Run]) -> Run | None:
    """A run that keeps the step from running for that date, since its work is not there."""
    if job.spec.on != "success":
        return next((run for run in inputs if not run.ended), None)
    return next((run for run in inputs if not ledger.counts_as_done(run)), None)


def copy_variables(db: Session, inputs: Sequence[Run], run: Run) -> None:
    """Copy them, since the flow that they come from may be pruned before this one."""
    found = variables.by_id(db, variables.passed_on(inputs))
    values = {name: (each.value, each.secrets) for name, each in found.items()}
    run.inherited = variables.add(db, run, values) | run.inherited


def _jobs_above(db: Session, job: Job) -> set[int]:
    shape = Links().shapes_below(db, [job.id])[job.id]
    inside = {job.id, *shape.parents}
    edges = queries.edges_into(db, list(inside))
    return {parent for parent, _, kind in edges if kind == Edge.STEP} - inside


def _inputs(runs_by_job: dict[int, list[Run]], above: set[int]) -> list[Run]:
    """The runs of the jobs just above, and that of the first job too if one of them has none."""
    needed = above if above <= runs_by_job.keys() else set(runs_by_job)
    return [run for id, shards in runs_by_job.items() if id in needed for run in shards]


def _with(shards: list[Run], later: Run) -> list[Run]:
    """A later run replaces an earlier one of the same firing, unless it ended without starting."""
    if not shards or shards[0].flow == later.flow:
        return [*shards, later]
    has_changed_nothing = later.ended and not later.first_started
    return shards if has_changed_nothing else [later]
