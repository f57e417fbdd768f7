"""Finds the job that each entry of a file stands for, so that an edit keeps its history and its settings."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from minutely.core.drafts import Draft
from minutely.sources import export
from minutely.store.rows import Job
from minutely.store.spec import Spec

NEARBY = 5


def by_export(drafts: Sequence[Draft], entries: Sequence[object], jobs: Sequence[Job]) -> None:
    """An entry that is just what a job exports as is that job, unchanged, though the export renames its links."""
    twins: dict[bytes, deque[Job]] = defaultdict(deque)
    exported = export.definitions(jobs, lambda job: not job.name or job.spec.after or job.is_parked or job.is_once)
    for job in (job for job in jobs if job.id in exported):
        twins[msgspec.json.encode(exported[job.id], order="sorted")].append(job)
    for draft, entry in zip(drafts, entries, strict=True):
        found = twins and twins[msgspec.json.encode(entry, order="sorted")]
        if found and (not draft.old or draft.old is found[0]):
            draft.old, draft.plan = found.popleft(), None
            draft.spec = replace(draft.old.spec)
    ids = {draft.old.title: draft.old.id for draft in drafts if draft.old and not draft.spec.name}
    for draft in drafts:
        draft.spec.after = tuple(ids.get(str(reference), reference) for reference in draft.spec.after)


def by_command(drafts: Sequence[Draft], own: Sequence[Job], others: Sequence[Job]) -> None:
    """`own` are in the order of the file as it was. With the schedule first, so that twins each keep their job."""
    _by_key(drafts, drafts, own, lambda spec: (command(spec), spec.cron))
    nameless = [draft for draft in drafts if not draft.spec.name]
    _by_key(drafts, nameless, own, command)
    _in_place(drafts, own)
    nameless = [draft for draft in drafts if (draft.spec.name or "job ").startswith("job ")]
    _by_key(drafts, nameless, others, lambda spec: (command(spec), spec.cron, spec.cwd, spec.user))


def on_top_of(old: Job, line: Spec, said: Iterable[str]) -> Spec:
    """A crontab line changes what it says now or said before. The rest stays as it was set through the API."""
    before = old.said or ("shell", *(f"env.{name}" for name in old.spec.env))  # Format 1 kept no record of it.
    names = {"timezone", "http", *before, *said}
    fields = {"cwd": old.spec.cwd or line.cwd} | {name: getattr(line, name) for name in names if "." not in name}
    fields["env"] = {name: value for name, value in old.spec.env.items() if f"env.{name}" not in names} | line.env
    return replace(old.spec, **fields)


def command(spec: Spec) -> str:
    return spec.http.url if spec.http else " ".join(spec.exec) if isinstance(spec.exec, tuple) else spec.exec or ""


def _by_key(every: Sequence[Draft], some: Sequence[Draft], jobs: Sequence[Job], key: Callable[[Spec], object]) -> None:
    taken = {draft.old.id for draft in every if draft.old}
    twins: dict[object, deque[Job]] = defaultdict(deque)
    for job in jobs:
        if job.id not in taken:
            twins[key(job.spec)].append(job)
    for draft in some if twins else ():
        if not draft.old and (found := twins.get(key(draft.spec))):
            draft.old = found.popleft()


def _in_place(drafts: Sequence[Draft], own: Sequence[Job]) -> None:
    """Pair what is left below the same neighbour, if the schedule is the same or the command much alike."""
    taken = {draft.old.id for draft in drafts if draft.old}
    below: dict[int, list[Job]] = defaultdict(list)
    neighbour = 0
    for job in own:
        neighbour = job.id if job.id in taken else neighbour
        below[neighbour] += [] if job.id in taken else [job]
    pairs, neighbour, place = [], 0, 0
    for draft in drafts:
        if draft.old:
            neighbour, place = (draft.old.id, 0) if draft.old.id in below else (neighbour, place)
        elif not draft.spec.name:
            nearby = below[neighbour][max(place - NEARBY, 0) : place + NEARBY]
            pairs += [(_likeness(draft.spec, job.spec), draft, job) for job in nearby]
            place += 1
    for likeness, draft, job in sorted(pairs, key=lambda pair: -pair[0]):
        if likeness > 0.5 and not draft.old and job.id not in taken:
            draft.old = job
            taken.add(job.id)


def _likeness(new: Spec, old: Spec) -> float:
    words, old_words = set(command(new).split()), set(command(old).split())
    return 2 * len(words & old_words) / (len(words) + len(old_words)) + 0.51 * (new.cron == old.cron)
