"""A plan as the API shows it."""

import re
import shutil
from functools import cache
from typing import Any

from msgspec import Struct

from minutely.core import edits
from minutely.core.job_inputs import JobInput, masked
from minutely.core.service import Service
from minutely.errors import quoted
from minutely.keeper.shell import SHELL_WORDS
from minutely.schedule import rules
from minutely.schedule.times import iso_or_none
from minutely.sources import apply
from minutely.sources.export import DEFAULT, FIELDS
from minutely.sources.plan import Plan, notes_on_deletions
from minutely.store.rows import Job
from minutely.store.spec import Spec

# A command's first word, if it is a plain name or a full path. A relative path is left out,
# since it depends on the folder.
PROGRAM = re.compile(r"\s*(/[\w./+-]+|\w[\w.+\xa0-]*)(?:[ \t]|$)")


class Entry(Struct, gc=False):
    """A job that the plan creates, changes or deletes."""

    id: int | None
    name: str | None
    cron: str | None
    command: str
    fields: dict[str, Any]  # The new values of the fields that differ.
    was: dict[str, Any]  # The old values of those fields.
    firings_per_day: float  # This is for a day on which it fires.
    next: str | None
    waits: list[str]  # What a job that follows other flows will wait for, in sentences.


class Preview(Struct):
    create: list[Entry]
    change: list[Entry]
    delete: list[Entry]
    notes: list[str]


def preview(service: Service, plan: Plan) -> Preview:
    """Show what the plan would do, or raise the error that it would. This uses the plan up."""
    deleted = [_show(job, job.spec, None) for job in plan.to_delete]
    shown = Preview([], [], deleted, notes(plan) + notes_on_deletions(plan))
    by_item = {}
    for entry in plan.to_save:
        job_input = entry.job_input
        first = _first_due(job_input)
        if job_input.old is None:
            by_item[entry.item] = _show(None, job_input.spec, first)
            shown.create.append(by_item[entry.item])
        elif job_input.spec != job_input.old.spec:
            by_item[entry.item] = _show(job_input.old, job_input.spec, first)
            shown.change.append(by_item[entry.item])
    waits = apply.dry_run(service, plan)
    for item, shown_entry in by_item.items():
        shown_entry.waits = waits.get(item, [])
    return shown


def notes(plan: Plan) -> list[str]:
    """What the file's author should know. No note holds a command, which may have a secret."""
    found = list(plan.reading.notes)
    which = cache(shutil.which)
    for entry in plan.to_save:
        program = _program(entry.job_input.spec)
        path = entry.job_input.spec.env.get("PATH")
        if program and not which(program, path=path if isinstance(path, str) else None):
            found.append(f"{plan.label(entry)}: there is no program {quoted(program)} here")
    if not plan.options.prune:
        for job in plan.missing:
            found.append(f"{job.title} is not in the file, and stays; --prune deletes it")
    return found


def _program(spec: Spec) -> str | None:
    """The program that a job needs on this machine, if that is plain to see."""
    if not spec.exec or spec.nodes or "sh" not in spec.shell:
        return None
    first_word = PROGRAM.match(_command(spec))
    if not first_word or first_word[1] in SHELL_WORDS:
        return None
    return first_word[1]


def _first_due(job_input: JobInput) -> int | None:
    """The job's next due time, once the plan has been carried out."""
    old = job_input.old
    checked = job_input.schedule
    if job_input.spec.paused:
        return None
    if old and old.due and not edits.changes_the_times(old, job_input.spec):
        return old.due
    if checked and checked.dates == job_input.spec.dates:
        return checked.first
    return None


def _command(spec: Spec) -> str:
    if spec.http:
        return spec.http.url
    if isinstance(spec.exec, tuple):
        return " ".join(spec.exec)
    return spec.exec or ""


def _show(old: Job | None, spec: Spec, first: int | None) -> Entry:
    """Values are compared as they are and shown masked, so a changed secret is seen to change."""
    before = old.spec if old else DEFAULT
    differing = [each for each in FIELDS if getattr(spec, each.name) != getattr(before, each.name)]

    def values(shown: Spec) -> dict[str, Any]:
        return {each.encode_name: getattr(shown, each.name) for each in differing}

    # The dates play no part here, and a job must be shown even if its holidays cannot be read.
    schedule = rules.parse(spec.cron or "@manual", spec.timezone)
    return Entry(
        id=old.id if old else None,
        name=spec.name,
        cron=spec.cron,
        command=_command(spec),
        fields=values(masked(spec)),
        was=values(masked(before)) if old else {},
        firings_per_day=schedule.firings_per_day,
        next=iso_or_none(first, schedule.zone),
        waits=[],
    )
