"""Finds the job that each entry of a file stands for, and sets it as `entry.job_input.old`.

An entry is known by its name, or else by its exact command. A changed command is a new job, so a
password or a pause never passes to a command that it was not meant for. Twins, which have the
same command, are told apart by their variables and then by their schedules.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from minutely.sources import export
from minutely.sources.entries import Entry, fields_from_crontab
from minutely.store.rows import Job
from minutely.store.spec import Spec

T = TypeVar("T")
EXPORTED_TITLE = re.compile(r"job \d+")


class Twin(NamedTuple):
    """What tells apart entries, or jobs, that have the same command."""

    variables: dict[str, Hashable]
    schedule: Hashable


def match_crontab(entries: Sequence[Entry], own: Sequence[Job]) -> None:
    """Match the lines that their names have not matched. `own` are the source's jobs, in order."""
    nameless = [entry for entry in entries if not entry.job_input.spec.name]
    # A line that gains a name keeps its job. But two different names are two different jobs.
    unnamed = [job for job in own if "name" not in (job.fields_from_file or ())]
    _match_by(_command, entries, _unmatched(unnamed, entries))
    _match_by(_command, nameless, _unmatched(own, entries))


def match_job_file(entries: Sequence[Entry], own: Sequence[Job], others: Sequence[Job]) -> None:
    """Match the entries that their names have not matched. `others` are all the other jobs."""
    _match_exported(entries, own, others)
    _match_by(_command, entries, _unmatched([job for job in own if not job.name], entries))
    # To be taken from the API or from another file, a job must have more in common with the entry.
    nameless = [entry for entry in entries if _is_nameless(entry.job_input.spec)]
    free = _unmatched([job for job in others if not job.name], entries)
    _match_by(_command_in_its_setting, nameless, free)


def pair_twins(new: Sequence[Twin], old: Sequence[Twin]) -> dict[int, int]:
    """Say which old twin each new one is, by their places in the two lists.

    A twin that neither its variables nor its schedule single out gets no partner.
    """
    # A variable that all the twins share, such as PATH, tells none apart and may change freely.
    names = sorted(_differing_variables(new) | _differing_variables(old))

    def variables(twin: Twin) -> Hashable:
        return tuple(twin.variables.get(name) for name in names)

    pairs = _pair_in_order(new, old, lambda twin: (variables(twin), twin.schedule))
    new_left = [place for place in range(len(new)) if place not in pairs]
    old_left = sorted(set(range(len(old))) - set(pairs.values()))
    pairs |= _pair_unique(
        _group(new_left, lambda place: variables(new[place])),
        _group(old_left, lambda place: variables(old[place])),
    )
    by_schedule = _pair_unique(
        _group(range(len(new)), lambda place: new[place].schedule),
        _group(range(len(old)), lambda place: old[place].schedule),
    )
    taken = set(pairs.values())
    for new_place, old_place in by_schedule.items():
        if new_place not in pairs and old_place not in taken:
            pairs[new_place] = old_place
    return pairs


def _differing_variables(twins: Sequence[Twin]) -> set[str]:
    first = twins[0].variables.items()
    return {name for twin in twins for name, _ in twin.variables.items() ^ first}


def _pair_in_order(
    new: Sequence[Twin], old: Sequence[Twin], key: Callable[[Twin], Hashable]
) -> dict[int, int]:
    """Pair those that have the same key: the first with the first, and so on."""
    old_places = _group(range(len(old)), lambda place: key(old[place]))
    pairs: dict[int, int] = {}
    for shared, places in _group(range(len(new)), lambda place: key(new[place])).items():
        pairs.update(zip(places, old_places.get(shared, ()), strict=False))
    return pairs


def _pair_unique(new: dict[Hashable, list[int]], old: dict[Hashable, list[int]]) -> dict[int, int]:
    """Pair those whose key is given once on each side."""
    pairs = {}
    for key, places in new.items():
        old_places = old.get(key, [])
        if len(places) == 1 and len(old_places) == 1:
            pairs[places[0]] = old_places[0]
    return pairs


def _group(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _match_by(
    key: Callable[[Spec], Hashable], entries: Sequence[Entry], jobs: Sequence[Job]
) -> None:
    """Give each entry that has no job yet one of the jobs that have the same key."""
    if not jobs:
        return
    jobs_by_key = _group(jobs, lambda job: key(job.spec))
    waiting = [entry for entry in entries if not entry.job_input.old]
    for shared, twins in _group(waiting, lambda entry: key(entry.job_input.spec)).items():
        candidates = jobs_by_key.get(shared)
        if candidates:
            _match_twins(twins, candidates)


def _match_twins(entries: Sequence[Entry], jobs: Sequence[Job]) -> None:
    if len(entries) == 1 and len(jobs) == 1:
        entries[0].job_input.old = jobs[0]
        return
    new = [_twin(entry.job_input.spec, entry.fields_from_file) for entry in entries]
    is_crontab = entries[0].fields_from_file is not None
    old = [_twin(job.spec, fields_from_crontab(job) if is_crontab else None) for job in jobs]
    for new_place, old_place in pair_twins(new, old).items():
        entries[new_place].job_input.old = jobs[old_place]


def _twin(spec: Spec, fields_from_file: tuple[str, ...] | None) -> Twin:
    """The account, the folder, the zone and what a call sends count as variables too."""
    variables: dict[str, Hashable] = {f"env.{name}": value for name, value in spec.env.items()}
    variables |= {"user": spec.user, "cwd": spec.cwd}
    if spec.http:
        variables["http"] = _as_json(spec.http)
    if fields_from_file is None:
        return Twin(variables | {"timezone": spec.timezone}, (spec.cron, spec.after))
    # A crontab's line cannot know what was set through the API, so that is left out.
    given = set(fields_from_file) - {"cwd"}  # A line gives its folder as the variable HOME.
    variables = {name: value for name, value in variables.items() if name in given}
    return Twin(variables | {"timezone": spec.timezone}, spec.cron)


def _command(spec: Spec) -> Hashable:
    if spec.http:
        return "http", spec.http.verb, spec.http.url
    return "exec", spec.exec


def _command_in_its_setting(spec: Spec) -> Hashable:
    return _command(spec), spec.cron, spec.cwd, spec.user


def _is_nameless(spec: Spec) -> bool:
    """An export calls a nameless job "job 7" if another job follows it."""
    return not spec.name or bool(EXPORTED_TITLE.fullmatch(spec.name))


def _unmatched(jobs: Sequence[Job], entries: Sequence[Entry]) -> list[Job]:
    taken = {entry.job_input.old.id for entry in entries if entry.job_input.old}
    return [job for job in jobs if job.id not in taken]


def _match_exported(entries: Sequence[Entry], own: Sequence[Job], others: Sequence[Job]) -> None:
    """An entry that is just what a job is exported as stands for that job, unchanged.

    An export differs from its jobs, as in the names of their links. Without this step, applying
    an export to its own daemon would change them.
    """
    exporter = export.Exporter([*own, *others])
    # The source's own jobs that are not loaded are about to be, so their export is out of date.
    candidates = [*(job for job in own if not job.is_unloaded), *others]
    exported: dict[bytes, deque[Job]] = defaultdict(deque)
    for job in filter(_may_differ_in_export, candidates):
        exported[_as_json(exporter.spec(job))].append(job)
    if not exported:
        return
    for entry in entries:
        _take_exported(entry, exported.get(_as_json(entry.job_input.spec)))
    _link_by_id(entries)


def _may_differ_in_export(job: Job) -> bool:
    return not job.name or bool(job.spec.after or job.is_unloaded or job.is_once)


def _take_exported(entry: Entry, jobs: deque[Job] | None) -> None:
    job_input = entry.job_input
    if jobs and (job_input.old is None or job_input.old is jobs[0]):
        job_input.old = jobs.popleft()
        job_input.spec = replace(job_input.old.spec)
        job_input.schedule = None


def _link_by_id(entries: Sequence[Entry]) -> None:
    """A job that stays nameless can only be followed by its id, and not as "job 7"."""
    inputs = [entry.job_input for entry in entries]
    ids = {
        job_input.old.title: job_input.old.id
        for job_input in inputs
        if job_input.old and not job_input.spec.name
    }
    for job_input in inputs:
        if job_input.spec.after:
            job_input.spec = export.with_links_renamed(job_input.spec, ids)


def _as_json(value: msgspec.Struct) -> bytes:
    return msgspec.json.encode(msgspec.structs.astuple(value), order="deterministic")
