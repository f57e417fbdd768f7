"""The jobs as a file would hold them: no ids, no defaults and no secret values."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from minutely.core.drafts import masked
from minutely.store.rows import Job
from minutely.store.spec import Spec

DEFAULTS = asdict(Spec())


def definitions(
    jobs: Sequence[Job], is_wanted: Callable[[Job], object] = bool
) -> dict[int, dict[str, Any]]:
    """By id. A job that has no name, but is followed, goes by its title."""
    titles = {str(job.id): job.title for job in jobs}
    followed = {str(reference) for job in jobs for reference in job.spec.after}
    found = {}
    for job in filter(is_wanted, jobs):
        fields: dict[str, Any] = {"name": None, "cron": None} | asdict(masked(job.spec))
        fields["name"] = job.title if str(job.id) in followed else job.name
        fields["after"] = tuple(
            titles.get(str(reference), reference) for reference in job.spec.after
        )
        fields["paused"] = job.spec.paused or job.is_unloaded
        if job.spec.http:
            parts = msgspec.structs.asdict(job.spec.http) | {
                "headers": fields["http"].headers or None
            }
            fields["http"] = {name: value for name, value in parts.items() if value is not None}
        if job.is_once and job.last_due and not job.next:  # Or another daemon would make up for it.
            fields["catchup"] = "none"
        found[job.id] = msgspec.to_builtins(
            {name: value for name, value in fields.items() if value != DEFAULTS[name]}
        )
    return found
