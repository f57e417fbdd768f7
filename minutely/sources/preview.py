"""A plan as the API shows it."""

import re
import shutil
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from cronsim import CronSim
from msgspec import Struct
from msgspec.structs import asdict

from minutely.core.drafts import masked
from minutely.errors import quoted
from minutely.keeper.shell import SHELL_WORDS
from minutely.schedule.times import iso_or_none
from minutely.sources.matching import command
from minutely.sources.plan import Plan
from minutely.store.rows import Job
from minutely.store.spec import Spec

PROGRAM = re.compile(
    r"\s*(/[\w./+-]+|\w[\w.+\xa0-]*)(?:[ \t]|$)"
)  # A relative path depends on the folder.


class Entry(Struct, gc=False):
    id: int | None
    name: str | None
    cron: str | None
    command: str
    fields: dict[str, Any]  # Those that differ, with their new values...
    was: dict[str, Any]  # ...and their old ones.
    firings_per_day: float  # On a day on which it fires.
    next: str | None


class Preview(Struct):
    create: list[Entry]
    change: list[Entry]
    delete: list[Entry]
    notes: list[str]


def preview(plan: Plan) -> Preview:
    """It uses the plan up."""
    shown = Preview(
        [],
        [],
        [_entry(job, job.spec, None) for job in plan.missing if plan.options.prune],
        notes(plan),
    )
    for draft in plan.touched.values():
        if draft.spec != (draft.old and draft.old.spec):
            first = draft.plan.first if draft.plan and not draft.spec.paused else None
            (shown.change if draft.old else shown.create).append(
                _entry(draft.old, draft.spec, first)
            )
    plan.rehearse()
    return shown


def notes(plan: Plan) -> list[str]:
    found, which = list(plan.reading.notes), cache(shutil.which)
    for spec in (draft.spec for draft in plan.touched.values()):
        program = (
            PROGRAM.match(command(spec))
            if spec.exec and not spec.nodes and "sh" in spec.shell
            else None
        )
        path = spec.env.get("PATH")
        if (
            program
            and program[1] not in SHELL_WORDS
            and not which(program[1], path=path and str(path))
        ):
            found.append(
                f"{quoted(spec.name or command(spec))}: there is no program {quoted(program[1])} here"
            )
    left = [] if plan.options.prune else plan.missing
    return found + [
        f"{job.title} is not in the file, and stays; --prune deletes it" for job in left
    ]


def _entry(old: Job | None, spec: Spec, first: int | None) -> Entry:
    before, schedule = old.spec if old else Spec(), spec.schedule
    names = [
        name for name in Spec.__struct_fields__ if getattr(spec, name) != getattr(before, name)
    ]
    new, was = asdict(masked(spec)), asdict(masked(before)) if old else {}
    fields, was = {name: new[name] for name in names}, {name: was[name] for name in names if was}
    count = (
        round(86400 / schedule.every_seconds, 2)
        if schedule.every_seconds
        else int(bool(schedule.at))
    )
    count = _times_of_day(*schedule.fields.five.split()[:2]) if schedule.fields else count
    next = iso_or_none(first, schedule.zone)
    return Entry(
        old.id if old else None, spec.name, spec.cron, command(spec), fields, was, count, next
    )


@lru_cache(2048)
def _times_of_day(minute: str, hour: str) -> int:
    times = CronSim(f"{minute} {hour} * * *", datetime.min)
    return len(times.minutes) * len(times.hours)
