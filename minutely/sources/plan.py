"""What a file would change, worked out without the write lock, and then the change itself: all or none."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct

from minutely.core import drafts
from minutely.core.checks import is_id
from minutely.core.drafts import Draft
from minutely.core.jobs import (
    MAX_BATCH,
    check_account,
    check_still_there,
    lookup_jobs,
    mark_deleted,
    save_jobs,
    set_unloaded,
)
from minutely.core.service import Service
from minutely.errors import Refusal, quoted
from minutely.schedule import rules
from minutely.sources import crontab, matching
from minutely.sources.reading import Reading
from minutely.store.rows import Job, Source
from minutely.store.session import Session
from minutely.store.spec import Label

MAX_ERRORS = 50
STARTS_AS_YAML = re.compile(r"""(?:\s*+#.*+)*+\s*+(-\s|---|[\[{%]|["\w]+:)""")


class Options(Struct, forbid_unknown_fields=True):
    source: Label | None = None
    prune: bool | None = None
    dry_run: bool | None = None
    take_over: bool | None = None


def read(text: str, format: str | None, is_watched: bool = False) -> Reading:
    if format == "yaml" or (not format and STARTS_AS_YAML.match(text)):
        from minutely.sources import jobfile  # Most daemons never need the memory that YAML takes.

        return jobfile.read(text)
    return crontab.read(text, None if format == "crontab" else format, stays_in_folder=is_watched)


def check(
    reading: Reading, source: str | None, input_rules: drafts.InputRules, now: float
) -> list[Draft]:
    """All that can be checked without the database."""
    if len(reading.jobs) > MAX_BATCH:
        raise Refusal(f"one call takes at most {MAX_BATCH} jobs; send them in parts", "too_large")
    checked, names = [], set()
    for item, entry in enumerate(reading.jobs):
        with _noting(reading, item):
            checked.append(draft := drafts.parse(entry, input_rules))
            draft.plan = rules.validate(
                draft.spec.cron, draft.spec.timezone, now, not reading.is_crontab
            )
            if source and draft.plan.text != draft.spec.cron:
                raise Refusal(
                    "@in would mean another time at each reading; write @at and the time",
                    field="cron",
                )
            if draft.reference and not is_id(draft.reference) and not draft.spec.name:
                draft.address_to(draft.reference)
            if draft.spec.name and draft.spec.name in names:
                raise Refusal(
                    f"the name {quoted(draft.spec.name)} is given twice", "conflict", "name"
                )
            names.add(draft.spec.name)
    _raise_errors(reading)
    return checked


class Plan:
    def __init__(self, service: Service, reading: Reading, options: Options) -> None:
        self.service, self.reading, self.options, self.source = (
            service,
            reading,
            options,
            options.source,
        )
        self.drafts = check(reading, self.source, service.input_rules, service.store.clock())
        self.said = [_said(entry) if reading.is_crontab else None for entry in reading.jobs]
        self.kept: set[int] = set()
        self.touched: dict[int, Draft] = {}  # By their place in the file.
        with service.store.read() as db:
            self.row = db.get(Source, self.source) or Source(self.source or "")
            self.own = db.find(Job, "WHERE source = ? AND deleted IS NULL ORDER BY id", self.source)
            self._match(db)
        for item, draft in enumerate(self.drafts):
            with _noting(reading, item):
                self._decide(item, draft)
        _raise_errors(reading)
        self.missing = [job for job in self.own if job.id not in self.kept]

    def _match(self, db: Session) -> None:
        places = {id: place for place, id in enumerate(self.row.jobs)}
        self.own.sort(key=lambda job: places.get(job.id, len(places)))
        named = lookup_jobs(db, [draft.reference for draft in self.drafts if draft.reference])
        for draft in self.drafts:
            draft.old = named.get(draft.reference or "")
        may_delete = bool(self.options.prune)
        if self.reading.is_crontab:
            matching.by_command(self.drafts, self.own, [], may_delete)
        elif self.source:
            others = db.find(
                Job, "WHERE COALESCE(source, '') <> ? AND deleted IS NULL ORDER BY id", self.source
            )
            matching.by_export(self.drafts, self.reading.jobs, self.own + others)
            own, others = ([job for job in jobs if not job.name] for jobs in (self.own, others))
            matching.by_command(self.drafts, own, others, may_delete)

    def _decide(self, item: int, draft: Draft) -> None:
        old, said = draft.old, self.said[item]
        if not old and is_id(draft.reference or ""):
            raise Refusal(
                f"there is no job {draft.reference}; leave out the id to create one",
                "not_found",
                "id",
            )
        check_still_there(draft)
        if old and old.id in self.kept:
            raise Refusal("the array holds this job twice; send each once", "conflict")
        self.kept.add(old.id if old else 0)
        if old and said:
            draft.spec = matching.on_top_of(old, draft.spec, said)
        is_same = draft.merged() == (old and old.spec)
        if draft.spec.user and draft.spec.user != (old and old.spec.user):
            check_account(draft.spec.user)
        if (
            old
            and self.source
            and old.source not in (None, self.source)
            and not self.options.take_over
        ):
            if not is_same:
                raise Refusal(
                    f"{old.title} belongs to {old.source}; change it there, or use --take-over",
                    "conflict",
                )
            self.reading.notes.append(f"{old.title} belongs to {old.source}, and is left to it")
            return
        if old and self.source and old.source != self.source:
            self.reading.notes.append(
                f"{old.title} is taken over from {old.source or 'the API'} by {self.source}"
            )
        if (
            old
            and old.paused
            and draft.spec.paused
            and matching.command(old.spec) != matching.command(draft.spec)
        ):
            self.reading.notes.append(f"{old.title} has a new command, and stays paused")
        is_owned = old and (
            not self.source
            or (old.source, old.fields_from_file, old.is_unloaded) == (self.source, said, False)
        )
        if not (is_same and is_owned) or (old and old.has_invalid_schedule):
            self.touched[item] = draft

    def rehearse(self) -> None:
        """Links, conditions and revisions are checked on saving. So save the jobs that have any, and undo it."""
        parents = {reference for draft in self.touched.values() for reference in draft.spec.after}
        linked = {
            item: draft
            for item, draft in self.touched.items()
            if draft.spec.after or draft.spec.when or draft.spec.name in parents or draft.revision
            or (draft.old and (draft.old.spec.after or draft.old.name != draft.spec.name))
        }  # fmt: skip
        doomed = self.missing if self.options.prune else []
        if linked or any(job.is_followed for job in doomed):
            with suppress(Undo), self._writing(linked, doomed) as db:
                self._save(db, linked, doomed)
                raise Undo

    def apply(self, parks: bool = False) -> list[Job]:
        """With `parks`, the jobs that the file lacks are only kept from running."""
        with self._writing(self.touched, self.missing) as db:
            saved = self._save(
                db, self.touched, self.missing if self.options.prune and not parks else []
            )
            set_unloaded(db, [db.get_many(Job, [job.id])[job.id] for job in self.missing if parks])
            jobs = [saved.get(item) or draft.old for item, draft in enumerate(self.drafts)]
            if self.source:
                set_unloaded(db, list(saved.values()), is_unloaded=False)
                for item, job in saved.items():
                    job.source, job.fields_from_file = self.source, self.said[item]
                    db.save(job)
                db.save(Source(self.source, self.row.error, tuple(job.id for job in jobs if job)))
        self.service.wake()
        return [job for job in jobs if job]

    @contextmanager
    def _writing(self, some: dict[int, Draft], missing: Sequence[Job]) -> Iterator[Session]:
        """Take the lock, and make sure that nothing which the plan is about has changed meanwhile."""
        self.service.store.wait_for_quiet(len(some) + len(missing))
        seen = [*missing, *(draft.old for draft in some.values() if draft.old)]
        new_names = [
            draft.reference for draft in some.values() if draft.reference and not draft.old
        ]
        with self.service.store.write() as db:
            now = db.get_many(Job, [job.id for job in seen])
            taken = lookup_jobs(db, new_names)
            is_same = all(job.id in now and _state(now[job.id]) == _state(job) for job in seen)
            if (
                taken
                or not is_same
                or (db.get(Source, self.source) or self.row).jobs != self.row.jobs
            ):
                raise Outdated("its jobs were changed meanwhile; try again", "conflict")
            yield db

    def _save(self, db: Session, some: dict[int, Draft], doomed: Sequence[Job]) -> dict[int, Job]:
        for draft in some.values():
            draft.old = draft.old and db.get(Job, draft.old.id)
        try:
            saved = save_jobs(db, list(some.values()))
            mark_deleted(db, list(db.get_many(Job, [job.id for job in doomed]).values()))
            db.dispatch_events()
        except Refusal as refusal:  # Its item is a place among `some`.
            if not ("item" in refusal.place or (len(some) == 1 and refusal.field)):
                raise
            plain = Refusal(re.sub(r"^item \d+: ", "", str(refusal)), refusal.code, refusal.field)
            raise self.reading.locate(plain, list(some)[refusal.place.get("item", 0)]) from None
        return dict(zip(some, saved, strict=True))


class Outdated(Refusal):
    """A new plan may work."""


class Undo(Exception):
    """Ends a transaction without its commit."""


def _state(job: Job) -> object:
    return job.revision, job.source, job.deleted


def _said(line: dict[str, Any]) -> tuple[str, ...]:
    fields = [
        name for name, value in line.items() if (name, value) != ("cwd", "~")
    ]  # That one is only a default.
    return (*fields, *(f"env.{name}" for name in line["env"]))


@contextmanager
def _noting(reading: Reading, item: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        reading.errors.append(reading.locate(refusal, item))
        if len(reading.errors) >= MAX_ERRORS:
            _raise_errors(reading)


def _raise_errors(reading: Reading) -> None:
    """As one refusal, with a line of text for each."""
    if errors := sorted(reading.errors, key=lambda error: error.place.get("line", 0))[:MAX_ERRORS]:
        raise Refusal(
            "\n".join(map(str, errors)), errors[0].code, errors[0].field, **errors[0].place
        ) from None
