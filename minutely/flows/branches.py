"""Which step runs. These decisions touch no database; steps.py loads what they need."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from minutely.errors import Refusal
from minutely.flows import condition
from minutely.store.rows import FAILURES, Cause, Job, Run, Variable


class Parent(NamedTuple):
    """An ended run that a step follows, with the title of its job."""

    title: str
    run: Run


class Obstacle(NamedTuple):
    """Why a step does not run. The cause decides the state in which it ends."""

    cause: Cause
    reason: str


def has_failed(run: Run) -> bool:
    """A step that a failure blocked counts too, so that nothing runs on half its input."""
    return run.cause in ("blocked", "missed") or run.state in (*FAILURES, "cancelled")


def obstacle(
    job: Job, parents: Sequence[Parent], variables: Mapping[str, Variable], siblings: Sequence[Job]
) -> Obstacle | None:
    """What keeps a step from running once its parents have ended, or None if it is to run.

    The first run of a flow has no parents. The siblings matter only to `"when": "else"`.
    """
    if job.deleted:
        return Obstacle("deleted", "its job was deleted")
    if not parents:
        return _obstacle_of_when(job.spec.when, variables, siblings)
    found = _obstacle_of_on(job.spec.on, parents)
    if not found:
        found = _obstacle_of_when(job.spec.when, variables, siblings)
    if not found and (job.paused or job.is_unloaded):
        found = Obstacle("paused", f"{job.title} is paused")
    return found


def is_sibling(job: Job, other: Job, parents: Sequence[Parent]) -> bool:
    """Whether the other job follows the same jobs as this one, with the same `on`."""
    follows_all = all(other.id in parent.run.followers for parent in parents)
    follows_no_more = len(set(other.spec.after)) == len(set(job.spec.after))
    return follows_all and follows_no_more and other.spec.on == job.spec.on


def _obstacle_of_on(on: str, parents: Sequence[Parent]) -> Obstacle | None:
    if on == "success":
        return _obstacle_to_success(parents)
    if on == "failure" and not any(has_failed(parent.run) for parent in parents):
        return Obstacle("unneeded", "none of the jobs that it follows failed")
    return None


def _obstacle_to_success(parents: Sequence[Parent]) -> Obstacle | None:
    for parent in parents:
        if has_failed(parent.run):
            return Obstacle("blocked", f"{parent.title} did not succeed")
    for parent in parents:
        if parent.run.cause == "paused":
            return Obstacle("paused", parent.run.reason or "")
    if all(parent.run.state == "skipped" for parent in parents):
        return Obstacle("unneeded", "the jobs that it follows were all skipped")
    return None


def _obstacle_of_when(
    when: str | None, variables: Mapping[str, Variable], siblings: Sequence[Job]
) -> Obstacle | None:
    if not when:
        return None
    try:
        if condition.is_default(when):
            return _branch_taken(variables, siblings)
        if not condition.holds(when, variables):
            return Obstacle("condition", f"its condition is false: {when}")
    except Refusal as refusal:
        return Obstacle("condition_error", str(refusal))
    return None


def _branch_taken(variables: Mapping[str, Variable], siblings: Sequence[Job]) -> Obstacle | None:
    for sibling in siblings:
        when = sibling.spec.when
        if when and not condition.is_default(when) and condition.holds(when, variables):
            return Obstacle("condition", f"the branch {sibling.title} was taken")
    return None
