"""Puts a finding into words, following each cause to the next until it comes to the root."""

from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.why import findings, gap_causes, queries, run_causes, words
from minutely.why.findings import Finding
from minutely.why.run_causes import Further
from minutely.why.story import Story, when_and_who

MAX_CAUSES = 12


def text_for_run(db: Session, run: Run) -> str:
    return explain(db, Finding(db.job_of(run), run.due, run)).text


def text_for_due(db: Session, job: Job, due: float) -> str:
    return explain(db, findings.find(db, job, due)).text


def explain(db: Session, finding: Finding) -> Story:
    story = Story(db, finding.job)
    further: Further = finding
    last_due = None
    for _ in range(MAX_CAUSES):
        if further is None:
            break
        due = further.due
        further = _tell(story, further, shows_due=due != last_due)
        last_due = due
    if further is not None:
        other = further.job if isinstance(further, Finding) else db.job_of(further)
        story.say(f"The causes go on, so ask why for {story.job(other)}.")
    if finding.job.deleted:
        _tell_deletion(story, finding.job)
    return story


def _tell(story: Story, cause: Run | Finding, shows_due: bool) -> Further:
    if isinstance(cause, Run):
        return run_causes.tell(story, cause, run_causes.as_subject(story, cause, shows_due))
    if cause.run and not cause.upstream:
        return _tell(story, cause.run, shows_due)
    return gap_causes.tell(story, cause)


def add_pending_time(story: Story, job: Job, moment: float) -> None:
    """A due time that has come but has not fired is no answer yet, and must not go unmentioned."""
    if job.due is None or job.next is None or job.due > moment:
        return
    due = words.of_time(job.due, job.zone)
    if story.db.now < job.next:
        start = words.of_time(job.next, job.zone)
        story.say(f"The jitter of {story.job(job)} delays its time {due} until {start}.")
    else:
        story.say(f"The scheduler has yet to fire {story.job(job)} for {due}.")


def add_later_run(story: Story, finding: Finding) -> None:
    """Whoever names no time may also mean a run that came after the last due time."""
    job = finding.job
    latest = story.db.get(Run, job.last_run)
    if latest and latest.due > (finding.due or 0):
        state = latest.state.replace("_", " ")
        story.say(f"{story.job(job)} also has a later run: {story.run(latest.id)} ({state}).")


def _tell_deletion(story: Story, job: Job) -> None:
    changes = queries.timing_changes(story.db, job.id)
    if changes and changes[-1].action == "deleted":
        story.say(f"{story.job(job)} was deleted {when_and_who(changes[-1], job.zone)}.")
    else:
        story.say(f"{story.job(job)} was deleted at {words.of_time(job.deleted or 0, job.zone)}.")
