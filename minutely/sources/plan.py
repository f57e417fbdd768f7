"""Decides what an apply does to each job. Nothing here reads or writes the database."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from minutely.core import edits
from minutely.core.checks import is_id
from minutely.core.jobs import check_still_there
from minutely.errors import Refusal, quoted
from minutely.schedule import rules
from minutely.sources.entries import Entry, fields_from_crontab
from minutely.sources.export import changed_fields
from minutely.sources.reading import Reading
from minutely.store.rows import Job
from minutely.store.spec import Label, Spec

# These say which job it is. They are no settings that somebody could miss afterwards.
IDENTITY = ("exec", "http", "cron", "timezone")


class Options(Struct, forbid_unknown_fields=True):
    source: Label | None = None
    prune: bool | None = None
    dry_run: bool | None = None
    take_over: bool | None = None


class Action(Enum):
    """What an apply does with one entry."""

    CREATE = auto()
    CHANGE = auto()
    CLAIM = auto()  # The definition is the same, but the job is saved as loaded from this source.
    KEEP = auto()
    LEAVE = auto()  # The job is another source's, and is just as this entry says.
    REFUSE = auto()  # The job is another source's, and this entry would change it.


@dataclass
class Plan:
    reading: Reading
    options: Options
    entries: list[Entry]
    own: list[Job]  # The jobs that the source had when the plan was made.
    old_order: tuple[int, ...] = ()  # The ids of the source's entries at that time.
    to_save: list[Entry] = field(default_factory=list)
    missing: list[Job] = field(default_factory=list)  # Its own jobs that the file no longer has.

    @property
    def to_delete(self) -> list[Job]:
        return self.missing if self.options.prune else []

    def label(self, entry: Entry) -> str:
        """What a note calls an entry. That is never its command, which may hold a secret."""
        if entry.job_input.spec.name:
            return quoted(entry.job_input.spec.name)
        if self.reading.is_crontab:
            return f"line {self.reading.line_of(entry.item, None)}"
        return f"item {entry.item + 1}"


def decide(entry: Entry, options: Options) -> Action:
    """What to do with an entry, whose input holds the job's whole new definition."""
    old = entry.job_input.old
    if old is None:
        return Action.CREATE
    is_same = entry.job_input.spec == old.spec
    is_anothers = options.source and old.source not in (None, options.source)
    if is_anothers and not options.take_over:
        return Action.LEAVE if is_same else Action.REFUSE
    if not is_same:
        return Action.CHANGE
    if old.has_invalid_schedule:  # Saving it reads the schedule again.
        return Action.CLAIM
    if options.source and not _is_loaded_from(old, options.source, entry):
        return Action.CLAIM
    return Action.KEEP


def _is_loaded_from(job: Job, source: str, entry: Entry) -> bool:
    has_same_fields = job.fields_from_file == entry.fields_from_file
    return job.source == source and has_same_fields and not job.is_unloaded


def make_plan(reading: Reading, options: Options, entries: list[Entry], own: list[Job]) -> Plan:
    """Plan for entries that have been matched. Errors and notes are added to `reading`."""
    plan = Plan(reading, options, entries, own)
    kept: set[int] = set()
    for entry in entries:
        try:
            _check_match(entry, kept)
            _complete(entry)
            _add_entry(plan, entry)
        except Refusal as refusal:
            reading.add_error(refusal, entry.item)
    plan.missing = [job for job in own if job.id not in kept]
    return plan


def _check_match(entry: Entry, kept: set[int]) -> None:
    """Refuse an entry that names a job which is gone or already in `kept`, and add it otherwise."""
    job_input = entry.job_input
    if job_input.old is None:
        if is_id(job_input.reference or ""):
            message = f"there is no job {job_input.reference}; leave out the id to create one"
            raise Refusal(message, "not_found", "id")
        check_still_there(job_input)
    elif job_input.old.id in kept:
        raise Refusal("the array holds this job twice; send each once", "conflict")
    else:
        kept.add(job_input.old.id)


def _complete(entry: Entry) -> None:
    """Add to the entry what it keeps of its job, such as the pause and the masked secrets."""
    job_input = entry.job_input
    if job_input.old and entry.fields_from_file:
        job_input.spec = line_on_top_of(job_input.old, job_input.spec, entry.fields_from_file)
    job_input.spec = job_input.merged()


def _add_entry(plan: Plan, entry: Entry) -> None:
    action = decide(entry, plan.options)
    if action in (Action.CREATE, Action.CHANGE, Action.CLAIM):
        plan.to_save.append(entry)
    old = entry.job_input.old
    source = plan.options.source
    if not old or not source or old.source == source:
        return
    if action is Action.REFUSE:
        message = f"{old.title} belongs to {old.source}; change it there, or use --take-over"
        raise Refusal(message, "conflict")
    if action is Action.LEAVE:
        note = f"{old.title} belongs to {old.source}, and is left to it"
    else:
        note = f"{old.title} is taken over from {old.source or 'the API'} by {source}"
    plan.reading.notes.append(note)


def check_new_schedules(plan: Plan, now: float) -> None:
    """Check the schedules that the plan sets, now that each entry is known with its job.

    A crontab's line, for one, is filtered by the dates that its job got through the API.
    """
    for entry in plan.to_save:
        try:
            _check_new_schedule(plan, entry, now)
        except Refusal as refusal:
            plan.reading.add_error(refusal, entry.item)


def _check_new_schedule(plan: Plan, entry: Entry, now: float) -> None:
    job_input = entry.job_input
    spec = job_input.spec
    checked = job_input.schedule
    if not checked or (job_input.old and not edits.changes_the_times(job_input.old, spec)):
        return
    # A file that once loaded must still load into an empty database when a job of it has ended.
    if spec.ends and rules.is_over(spec.schedule, now):
        checked = checked._replace(may_be_over=True)
    job_input.schedule = edits.check_schedule(job_input.old, spec, checked, now)
    if job_input.schedule.first is None and checked.may_be_over:
        note = f"{plan.label(entry)}: it ends {spec.ends}, and has no time left"
        plan.reading.notes.append(note)


def line_on_top_of(old: Job, line: Spec, fields_from_file: Sequence[str]) -> Spec:
    """A crontab's line sets what it gives now or gave before. What the API set stays."""
    given = {"timezone", "http", *fields_from_crontab(old), *fields_from_file}
    changes = {name: getattr(line, name) for name in given if not name.startswith("env.")}
    changes.setdefault("cwd", old.spec.cwd or line.cwd)
    from_api = {name: value for name, value in old.spec.env.items() if f"env.{name}" not in given}
    changes["env"] = from_api | line.env
    return replace(old.spec, **changes)


def lost_settings(job: Job) -> list[str]:
    """The names of the settings that go with a deleted job, but for those that its line gave."""
    # A job file keeps no record of what it gave, but its job's name is in the note anyway.
    left_out = {*IDENTITY, *(job.fields_from_file or ["name"])}
    if job.fields_from_file and job.spec.cwd == "~":  # This is a crontab's default.
        left_out.add("cwd")
    return [name for name in _settings(job.spec) if name not in left_out]


def _settings(spec: Spec) -> list[str]:
    names = [name for name in changed_fields(spec) if name != "env"]
    names += [f"env.{name}" for name in spec.env]
    if spec.http:
        names += [f"http.headers.{name}" for name in spec.http.headers]
    return names


def notes_on_deletions(plan: Plan) -> list[str]:
    """These name settings and never their values, so they are fit for the log."""
    notes = []
    for job in plan.to_delete:
        names = lost_settings(job)
        if names:
            notes.append(f"{job.title} is deleted, and takes with it: {', '.join(names)}")
    return notes
