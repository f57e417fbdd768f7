"""The jobs and runs of the current caller. The app's token has its own, and any other has all.

A route that is @open_to_app finds, parses and saves jobs only through this module. To the app,
another's job or run is then just like one that does not exist.
"""

from collections.abc import Collection, Sequence
from functools import partial

from minutely import log
from minutely.core import app_bounds, checks, job_inputs, jobs
from minutely.core.app_bounds import NAME_PREFIX
from minutely.core.job_inputs import InputRules, JobInput
from minutely.core.service import Service
from minutely.errors import Refusal, quoted
from minutely.http.web import is_app, service
from minutely.store import events
from minutely.store.events import JobEdit
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.store.spec import Spec

MAX_NAME_LENGTH = 128 - len(NAME_PREFIX)


def is_own(job: Job) -> bool:
    return bool(job.made_by_app) or not is_app()


def stored_name(name: str) -> str:
    """The name in the database that the caller means by this one."""
    return NAME_PREFIX + name if is_app() else name


def stored_reference(reference: str) -> str:
    return reference if checks.is_id(reference) else stored_name(reference)


def lookup_jobs(db: Session, references: Sequence[str]) -> dict[str, Job]:
    """The caller's jobs that these ids and names stand for. Other references are left out."""
    if not is_app():
        return jobs.lookup_jobs(db, references)
    given = {stored_reference(reference): reference for reference in references}
    found = jobs.lookup_jobs(db, list(given))
    return {given[stored]: job for stored, job in found.items() if job.made_by_app}


def find_job(db: Session, reference: str) -> Job:
    job = lookup_jobs(db, [reference]).get(reference)
    if job is None:
        raise Refusal(f"there is no job {quoted(reference)}; GET /jobs lists them", "not_found")
    return job


def find_job_to_run(db: Session, reference: str) -> Job:
    job = find_job(db, reference)
    check_may_run(job)
    return job


def check_may_run(job: Job) -> None:
    """--app-url may have changed since the app made this job."""
    if is_app():
        app_bounds.check(job.spec, service().settings.app_url)


def find_run(db: Session, id: str) -> Run:
    run = db.get(Run, checks.as_id(id))
    if run is None or (is_app() and not _is_run_of_app(db, run)):
        raise Refusal(f"there is no run {quoted(id)}; GET /runs lists them", "not_found")
    return run


def _is_run_of_app(db: Session, run: Run) -> bool:
    job = db.get(Job, run.job)  # A reader holds no lock, so a purge may just have removed the job.
    return job is not None and bool(job.made_by_app)


def parse_job(data: object, old: Job | None = None) -> JobInput:
    """Validate a job's JSON. With `old`, the JSON holds only the changes to that job."""
    rules = service().input_rules
    if not is_app():
        return job_inputs.parse(data, rules, old)
    # The bounds come first, so that no other check works on what the app may not send.
    app_rules = InputRules(rules.timezone, [_check_bounds, *rules.checks])
    job_input = job_inputs.parse(data, app_rules, old)
    if job_input.spec.name and isinstance(data, dict) and "name" in data:
        job_input.spec.name = stored_name(job_input.spec.name)
    return job_input


def _check_bounds(spec: Spec, given: Collection[str]) -> None:
    app_bounds.check(spec, service().settings.app_url)
    if "name" in given and len(spec.name or "") > MAX_NAME_LENGTH:
        message = f"a name of an app token's job has up to {MAX_NAME_LENGTH} characters"
        raise Refusal(message, field="name")


def address_to(db: Session, job_input: JobInput, reference: str) -> None:
    """Give the input the job that it replaces. A name may be new; an id may not."""
    job_input.address_to(stored_reference(reference))
    if checks.is_id(reference):
        job_input.old = find_job(db, reference)
    else:
        job_input.old = lookup_jobs(db, [reference]).get(reference)
    jobs.check_still_there(job_input)
    if job_input.old is None and job_input.spec.name != job_input.reference:
        raise Refusal("the name in the body is not the one in the URL; leave it out", field="name")


def save_jobs(db: Session, inputs: Sequence[JobInput]) -> list[Job]:
    """Save these jobs as the caller's."""
    saved = jobs.save_jobs(db, inputs)
    if is_app():
        for job in saved:
            job.made_by_app = 1
            db.save(job)
    return saved


# When the operator makes more of an app's job


def plug(daemon: Service) -> None:
    daemon.store.subscribe(events.JOB_SAVED, partial(_take_over, daemon.settings.app_url))


def _take_over(app_urls: Sequence[str], db: Session, edits: list[JobEdit]) -> None:
    """A job stops being the app's, for good, once it is beyond the bounds or another follows it.

    Otherwise the app could start a command, or read one's output, through its old job or runs.
    """
    taken = [edit.job for edit in edits if edit.job.made_by_app and _oversteps(edit, app_urls)]
    followed = {str(reference) for edit in edits for reference in edit.job.spec.after}
    if followed:
        taken += jobs.lookup_jobs(db, list(followed)).values()
    for job in taken:
        if job.made_by_app:
            job.made_by_app = 0
            db.save(job)
            message = f"{job.title} is now beyond the app's token, which no longer sees it"
            db.after_commit.append(partial(log.info, message))


def _oversteps(edit: JobEdit, app_urls: Sequence[str]) -> bool:
    spec = edit.job.spec
    old_call = edit.before.http if edit.before else None
    try:
        # This node may have no --app-url, and to pause a job there must not take the job away.
        if old_call and spec.http and old_call.url == spec.http.url:
            app_bounds.check_all_but_url(spec)
        else:
            app_bounds.check(spec, app_urls)
    except Refusal:
        return True
    return spec.name is not None and not spec.name.startswith(NAME_PREFIX)
