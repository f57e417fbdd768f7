"""Turns the text of a file into checked entries. Nothing here needs the database."""

import re
from dataclasses import dataclass
from typing import Any

from minutely.core import job_inputs
from minutely.core.checks import is_id
from minutely.core.job_inputs import InputRules, JobInput
from minutely.core.jobs import MAX_BATCH
from minutely.errors import Refusal, quoted
from minutely.schedule import rules
from minutely.sources import crontab
from minutely.sources.reading import Reading, at_line, with_plain_line_ends
from minutely.store.rows import Job

# This looks at the first line that is no comment. No line of a crontab starts in these ways.
# A mapping is no job file, but the reader of job files can best say what is wrong with it.
STARTS_AS_YAML = re.compile(r"""(?:\s*+#.*+)*+\s*+(-\s|---|[\[{%]|["\w]+:)""")
# Within a job file such a line is indented, so a command or a note may still hold one.
MARKDOWN_FENCE = re.compile(r"^(```|~~~)", re.MULTILINE)


@dataclass(slots=True)
class Entry:
    """One job as a file gives it."""

    item: int  # Its place in the file, from 0.
    job_input: JobInput
    # The settings that a crontab's line gives, with each variable as "env.NAME". An entry of a job
    # file has None, since it gives all the settings.
    fields_from_file: tuple[str, ...] | None = None


def read(text: str, format: str | None, is_watched: bool = False) -> Reading:
    """`format` is "yaml", "crontab", "user" or "system". With None, the first line decides."""
    text = with_plain_line_ends(text)
    _refuse_fence(text)
    if format == "yaml" or (format is None and STARTS_AS_YAML.match(text)):
        from minutely.sources import jobfile  # Most daemons never need the memory that YAML takes.

        return jobfile.read(text)
    return crontab.read(text, None if format == "crontab" else format, stays_in_folder=is_watched)


def check(reading: Reading, source: str | None, input_rules: InputRules, now: float) -> list[Entry]:
    """Check each entry by itself. One error lists all the bad lines."""
    if len(reading.jobs) > MAX_BATCH:
        raise Refusal(f"one call takes at most {MAX_BATCH} jobs; send them in parts", "too_large")
    entries = []
    names: set[str] = set()
    for item, given in enumerate(reading.jobs):
        try:
            job_input = job_inputs.parse(given, input_rules)
            _check_schedule(job_input, source, now, allow_past=not reading.is_crontab)
            _check_name(job_input, names)
        except Refusal as refusal:
            reading.add_error(refusal, item)
        else:
            entries.append(
                Entry(item, job_input, _fields_of(given) if reading.is_crontab else None)
            )
    reading.raise_errors()
    return entries


def fields_from_crontab(job: Job) -> tuple[str, ...]:
    """The settings of a job that count as given by its crontab's line.

    Format 1 kept no record of them. There, a line always gave the shell and all the variables.
    """
    if job.fields_from_file is not None:
        return job.fields_from_file
    return ("shell", *(f"env.{name}" for name in job.spec.env))


def _refuse_fence(text: str) -> None:
    """The file was copied from a page with its markup. Errors about its jobs would mislead."""
    fence = MARKDOWN_FENCE.search(text)
    if fence:
        line = text.count("\n", 0, fence.start()) + 1
        message = f"{fence[0]} is a Markdown fence; keep only the lines between the fences"
        raise at_line(Refusal(message), line)


def _check_schedule(job_input: JobInput, source: str | None, now: float, allow_past: bool) -> None:
    spec = job_input.spec
    job_input.schedule = rules.validate(spec.cron, spec.timezone, now, allow_past, spec.dates)
    if source and job_input.schedule.text != spec.cron:
        message = "@in would mean another time at each reading; write @at and the time"
        raise Refusal(message, field="cron")


def _check_name(job_input: JobInput, names: set[str]) -> None:
    """Refuse a name that is already in `names`, and add it otherwise."""
    if job_input.reference and not is_id(job_input.reference) and not job_input.spec.name:
        job_input.address_to(job_input.reference)
    name = job_input.spec.name
    if name in names:
        raise Refusal(f"the name {quoted(name)} is given twice", "conflict", "name")
    if name:
        names.add(name)


def _fields_of(line: dict[str, Any]) -> tuple[str, ...]:
    fields = list(line)
    if line.get("cwd") == "~":  # This is only a default, so a folder from the API may replace it.
        fields.remove("cwd")
    return (*fields, *(f"env.{name}" for name in line["env"]))
