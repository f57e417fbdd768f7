"""Finds the job that each entry of a file stands for, so that an edit keeps its history and its settings."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from minutely.core.drafts import Draft
from minutely.sources import export
from minutely.store.rows import Job
from minutely.store.spec import Spec

FEW, NEARBY = 50, 5
Said = tuple[str, ...] | None  # The settings that a crontab line gave. None for all.
Key = Callable[[Spec, Said], object]
Pair = tuple[float, Draft, Job]  # With a score for how well the two fit.


def by_export(drafts: Sequence[Draft], entries: Sequence[object], jobs: Sequence[Job]) -> None:
    """An entry that is just what a job exports as is that job, unchanged, though the export renames its links."""
    twins: dict[bytes, deque[Job]] = defaultdict(deque)
    exported = export.definitions(
        jobs, lambda job: not job.name or job.spec.after or job.is_unloaded or job.is_once
    )
    for job in (job for job in jobs if job.id in exported):
        twins[msgspec.json.encode(exported[job.id], order="sorted")].append(job)
    for draft, entry in zip(drafts, entries, strict=True):
        found = twins and twins[msgspec.json.encode(entry, order="sorted")]
        if found and (not draft.old or draft.old is found[0]):
            draft.old, draft.plan = found.popleft(), None
            draft.spec = replace(draft.old.spec)
    ids = {draft.old.title: draft.old.id for draft in drafts if draft.old and not draft.spec.name}
    for draft in drafts:
        draft.spec.after = tuple(
            ids.get(str(reference), reference) for reference in draft.spec.after
        )


def by_command(
    drafts: Sequence[Draft], own: Sequence[Job], others: Sequence[Job], may_delete: bool
) -> None:
    """`own` are in the order of the file as it was. The surest signs come first, so that twins each keep their job."""
    nameless = [draft for draft in drafts if not draft.spec.name]
    _by_key(
        drafts, drafts, own, lambda spec, said: (command(spec), spec.cron, _setting(spec, said))
    )
    _by_key(drafts, nameless, own, lambda spec, said: (command(spec), _setting(spec, said)))
    _by_key(drafts, drafts, own, lambda spec, said: (command(spec), spec.cron))
    _by_key(drafts, nameless, own, lambda spec, said: command(spec))
    # A file that has no line in common with the one before may be another file, and must not overwrite its jobs.
    _in_place(drafts, own, trusts_schedule=may_delete or any(draft.old for draft in drafts))
    nameless = [draft for draft in drafts if (draft.spec.name or "job ").startswith("job ")]
    _by_key(
        drafts, nameless, others, lambda spec, said: (command(spec), spec.cron, spec.cwd, spec.user)
    )


def on_top_of(old: Job, line: Spec, said: Iterable[str]) -> Spec:
    """A crontab line changes what it says now or said before. The rest stays as it was set through the API."""
    before = old.fields_from_file or (
        "shell",
        *(f"env.{name}" for name in old.spec.env),
    )  # Format 1 kept no record of it.
    names = {"timezone", "http", *before, *said}
    fields = {"cwd": old.spec.cwd or line.cwd} | {
        name: getattr(line, name) for name in names if "." not in name
    }
    fields["env"] = {
        name: value for name, value in old.spec.env.items() if f"env.{name}" not in names
    } | line.env
    return replace(old.spec, **fields)


def command(spec: Spec) -> str:
    return (
        spec.http.url
        if spec.http
        else " ".join(spec.exec)
        if isinstance(spec.exec, tuple)
        else spec.exec or ""
    )


def _setting(spec: Spec, said: Said) -> frozenset[tuple[str, object]]:
    """What tells two lines with one command apart, without what was set through the API."""
    fields = {
        "user": spec.user,
        "timezone": spec.timezone,
        "cwd": None if spec.cwd == "~" else spec.cwd,
    }
    fields |= {f"env.{name}": str(value) for name, value in spec.env.items()}
    is_said = {"timezone", *(said or fields)}
    return frozenset((name, value) for name, value in fields.items() if value and name in is_said)


def _by_key(every: Sequence[Draft], some: Sequence[Draft], jobs: Sequence[Job], key: Key) -> None:
    """Pair those with the same key. Of several, the ones that have the most in common go together."""
    taken = {draft.old.id for draft in every if draft.old}
    old_twins: dict[object, list[Job]] = defaultdict(list)
    new_twins: dict[object, list[Draft]] = defaultdict(list)
    for job in jobs:
        if job.id not in taken:
            old_twins[key(job.spec, job.fields_from_file)].append(job)
    for draft in some if old_twins else ():
        if not draft.old:
            new_twins[key(draft.spec, None)].append(draft)
    for shared_key, drafts in new_twins.items():
        found = old_twins[shared_key]
        if len(drafts) == len(found) == 1:
            drafts[0].old = found[0]
            continue
        settings = {job.id: _setting(job.spec, job.fields_from_file) for job in found}
        pairs: list[Pair] = []
        for place, draft in enumerate(drafts):
            setting = _setting(draft.spec, None)
            pairs += [(len(setting & settings[job.id]), draft, job) for job in _near(found, place)]
        _pair_best_first(pairs)


def _in_place(drafts: Sequence[Draft], own: Sequence[Job], trusts_schedule: bool) -> None:
    """Pair what is left below the same neighbour, if the command is much alike or the schedule the same."""
    taken = {draft.old.id for draft in drafts if draft.old}
    below: dict[int, list[Job]] = defaultdict(list)
    neighbour = 0
    for job in own:
        neighbour = job.id if job.id in taken else neighbour
        below[neighbour] += [] if job.id in taken else [job]
    pairs: list[Pair] = []
    neighbour = place = 0
    for draft in drafts:
        if draft.old:
            neighbour, place = (draft.old.id, 0) if draft.old.id in below else (neighbour, place)
        elif not draft.spec.name:
            for job in _near(below[neighbour], place):
                likeness, is_same_time = (
                    _likeness(draft.spec, job.spec),
                    draft.spec.cron == job.spec.cron,
                )
                if likeness > 0.5 or (is_same_time and trusts_schedule):
                    is_same_setting = _setting(draft.spec, None) == _setting(
                        job.spec, job.fields_from_file
                    )
                    pairs.append((likeness + is_same_time / 2 + is_same_setting / 4, draft, job))
            place += 1
    _pair_best_first(pairs)


def _near(jobs: list[Job], place: int) -> list[Job]:
    """Comparing each with all would take the square of a long file's time."""
    return jobs if len(jobs) <= FEW else jobs[max(place - NEARBY, 0) : place + NEARBY]


def _pair_best_first(pairs: list[Pair]) -> None:
    taken = set()
    for _, draft, job in sorted(pairs, key=lambda pair: -pair[0]):
        if not draft.old and job.id not in taken:
            draft.old = job
            taken.add(job.id)


def _likeness(new: Spec, old: Spec) -> float:
    """The share of their commands' words that they have in common."""
    words, old_words = set(command(new).split()), set(command(old).split())
    return 2 * len(words & old_words) / (len(words) + len(old_words))
