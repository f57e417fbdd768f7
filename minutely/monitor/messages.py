"""What an alert says. It goes to other people's servers, so it never holds a command line."""

import re
from typing import TYPE_CHECKING

import msgspec

from minutely.http.views import RunView
from minutely.monitor.rows import Body
from minutely.output import reading
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run
from minutely.store.session import Session

if TYPE_CHECKING:
    from minutely.settings import Settings

OUTPUT_BYTES = 1200
OUTPUT_LINES = 20
MAX_PROGRAM_LENGTH = 60
WHAT_HAPPENED = {
    "failure": "failed",
    "timeout": "timed out",
    "lost": "was lost",
    "shutdown": "was cut off",
    "skipped": "was skipped",
    "missed": "missed its time",
    "slow": "is taking far longer than usual",
    "recovery": "has recovered",
}
# This matches only where it is certain which word is the program. In `A=$(echo x y) z` it is not.
PROGRAM = re.compile(
    r"""\s*
    (?: \w+= (?: [^\s'"`\\$;&|<>()] | \$(?=\w) | '[^']*' | "(?:[^"`\\$]|\$(?=\w))*" )* \s+ )*
    (?: [\w.+~$/-]*/ )?   # This is the program's folder.
    (?P<name> \w[\w.+-]* )
    (?= [\s;&|<>] | $ )""",
    re.VERBOSE,
)
UP_TO_LINE_NUMBER = re.compile(r".*?\bline \d+")


def public_name(job: Job) -> str:
    """Name a job for alerts and metrics. A file's job without a name goes by its program's."""
    command = job.spec.exec
    if job.spec.name or not job.source or not command:
        return job.title
    return program_name(command) or job.title


def program_name(command: str | tuple[str, ...]) -> str | None:
    """Leave out the variables before the program, its folder and its arguments."""
    found = PROGRAM.match(command if isinstance(command, str) else command[0])
    return found["name"][:MAX_PROGRAM_LENGTH] if found else None


def without_quoted_lines(error: str) -> str:
    """The error about a line of a job file may quote that line, so only its number is told."""
    place = UP_TO_LINE_NUMBER.match(error)
    if not place:
        return error
    return f"{place[0]} does not load; the daemon's log says why"


def what_happened(event: str, job: Job, run: RunView) -> str:
    text = f"{public_name(job)} {WHAT_HAPPENED[event]} (run {run.id})"
    return f"{text}: {run.reason}" if run.reason else text


def about_run(
    settings: "Settings", event: str, job: Job, text: str, run: RunView, output: str
) -> Body:
    body = about_daemon(settings, event, text, page=f"runs/{run.id}")
    return body | {
        "job": job.id,
        "name": job.spec.name,
        "project": job.project,
        "run": msgspec.to_builtins(run),
        "output": output,
        "node": run.node or settings.node,
    }


def late_text(job: Job, ends_at: float, why: str) -> str:
    return f"{public_name(job)} is late: its deadline was {iso(int(ends_at), job.zone)}. {why}"


def about_job(settings: "Settings", event: str, job: Job, text: str) -> Body:
    """Make the body of an alert about a job that has no run to show."""
    body = about_daemon(settings, event, text, page=f"jobs/{job.id}")
    return body | {"job": job.id, "name": job.spec.name, "project": job.project}


def about_daemon(settings: "Settings", event: str, text: str, page: str) -> Body:
    """Make the body of an alert that concerns no single job. Its link leads to `page`."""
    body: Body = {
        "event": event,
        "text": text,
        "job": None,
        "name": None,
        "project": None,
        "run": None,
        "output": "",
        "node": settings.node,
    }
    if settings.public_url:
        body["url"] = f"{settings.public_url.rstrip('/')}/#/{page}"
    return body


def last_lines(db: Session, runs: list[Run]) -> list[str]:
    """Return the end of the output of each run's attempt. Kept output is masked already."""
    return [_as_lines(end) for end in reading.ends(db, runs, OUTPUT_BYTES)]


def _as_lines(output: bytes) -> str:
    lines = output.decode(errors="replace").splitlines(keepends=True)
    return "".join(lines[-OUTPUT_LINES:])
