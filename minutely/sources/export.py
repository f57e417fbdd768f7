"""The jobs as a file would hold them: with no ids, no defaults and no secret values."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from minutely.core.job_inputs import masked
from minutely.sources import scalars
from minutely.store.rows import Job
from minutely.store.spec import Spec

DEFAULT = Spec()
FIELDS = msgspec.structs.fields(Spec)


class Exporter:
    """Exports jobs whose links lead to the given ones."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.titles = {str(job.id): job.title for job in jobs}
        self.followed = {str(link) for job in jobs for link in job.spec.after}

    def spec(self, job: Job) -> Spec:
        """The job's definition, changed so that it means the same on any daemon."""
        spec = replace(masked(job.spec))
        if str(job.id) in self.followed:
            spec.name = job.title
        if spec.after:
            spec = with_links_renamed(spec, self.titles)
        if spec.http and job.spec.http:  # `masked` fills in the method that the body implies.
            spec.http = replace(spec.http, method=job.spec.http.method)
        if job.is_unloaded:
            spec.paused = True
        if job.is_once and job.last_due and not job.next:
            spec.catchup = "none"  # The job has run, and another daemon must not make up for it.
        return spec


def with_links_renamed(spec: Spec, new_names: Mapping[str, int | str]) -> Spec:
    """Replace the ids or names by which a job refers to the jobs that it follows."""
    after = tuple(new_names.get(str(link), link) for link in spec.after)
    period = spec.period
    if isinstance(period, dict):
        period = {str(new_names.get(link, link)): word for link, word in period.items()}
    return replace(spec, after=after, period=period)


def changed_fields(spec: Spec, before: Spec = DEFAULT) -> dict[str, Any]:
    """The fields of `spec` whose values differ from `before`, under their public names."""
    return {
        field.encode_name: getattr(spec, field.name)
        for field in FIELDS
        if getattr(spec, field.name) != getattr(before, field.name)
    }


def as_yaml(jobs: Sequence[Job]) -> str:
    import yaml  # Most daemons never need the memory that YAML takes.

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        """Also puts quotes around a text such as "1e3", which YAML 1.2 would read as a number."""

    Dumper.add_implicit_resolver("tag:minutely:number", scalars.NUMBER, list("+-.0123456789"))
    exporter = Exporter(jobs)
    document = [_as_entry(exporter.spec(job)) for job in jobs]
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=10**6)


def _as_entry(spec: Spec) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(changed_fields(spec))
    if spec.http:
        call = {name: value for name, value in fields["http"].items() if value is not None}
        if not spec.http.headers:
            call.pop("headers", None)
        fields["http"] = call
    first = {name: fields[name] for name in ("name", "cron") if name in fields}
    return first | fields
