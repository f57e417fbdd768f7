"""Why a due time has no run, in words."""

from collections.abc import Callable

from minutely.errors import Refusal, quoted
from minutely.flows import asking
from minutely.schedule.times import iso
from minutely.store.rows import Job, Source
from minutely.why import eras, queries, words
from minutely.why.findings import Finding, GapCause, past_of
from minutely.why.story import Story, when_and_who


def tell(story: Story, finding: Finding) -> Finding | None:
    """Add the sentences. If the cause lies with another job, return the finding about that one."""
    if finding.upstream:
        return _tell_upstream(story, finding, finding.upstream)
    if finding.due is None:
        _tell_no_due_time(story, finding)
        return None
    assert finding.cause
    TELLERS[finding.cause](story, finding, finding.due)
    _tell_earlier_schedule(story, finding)
    return None


def tell_pause(story: Story, job: Job, moment: float) -> bool:
    """Say who had paused or unloaded the job at this time. False if nobody is known to have."""
    past = past_of(story.db, job)
    # The change that skips a run may have the very time of that run's end.
    for place in (eras.place_of(past, moment + 1e-6), eras.place_of(past, moment)):
        if past[place].timing.is_paused:
            stretch = eras.stretch_around(past, place, lambda timing: timing.is_paused)
            story.tell_stretch(stretch, "paused", "resumed", job.zone, story.job(job))
            return True
        if past[place].timing.is_unloaded:
            stretch = eras.stretch_around(past, place, lambda timing: timing.is_unloaded)
            story.tell_stretch(stretch, "unloaded", "loaded again", job.zone, story.job(job))
            return True
    return False


def tell_downtime(story: Story, moment: float, zone: str) -> bool:
    """Name the span around this time in which no daemon ran. False if there was none."""
    downtime = queries.downtime_at(story.db, moment)
    if downtime is None:
        return False
    since = words.of_time(downtime.since, zone)
    until = words.of_time(downtime.until, zone)
    if downtime.was_crash:
        story.say(f"The daemon died some time after {since}, and none ran until {until}.")
    else:
        story.say(f"No daemon ran from {since} until {until}.")
    return True


def advise_running(story: Story, job: Job, due: float) -> None:
    """Advise a run for this due time, if the daemon would accept the request."""
    if job.deleted or job.is_unloaded:
        return
    try:
        asking.firing_named(story.db, job, iso(due, job.zone))
    except Refusal:
        return  # The job's schedule does not have that time any more.
    story.advise_running(job, due)


def _did_not_run(story: Story, finding: Finding) -> str:
    due = words.of_time(finding.due or 0, finding.job.zone)
    return f"{story.job(finding.job)} did not run at {due}"


def _tell_upstream(story: Story, finding: Finding, upstream: Finding) -> Finding | None:
    due = words.of_time(finding.due or 0, finding.job.zone)
    start = f"{story.job(finding.job)} has no run for {due}"
    other = story.job(upstream.job)
    if not finding.job.is_step:
        story.say(f"{start}, since no firing that it needs has ended. It needs {other}.")
        return upstream
    if upstream.run and upstream.run.is_open:
        flow = story.flow(upstream.run.flow)
        story.say(f"{start}, since it was not yet a step when {flow} of {other} began.")
        advise_running(story, finding.job, finding.due or 0)
        return None
    story.say(f"{start}, since the flow of {other} has not begun.")
    return upstream


def _tell_no_due_time(story: Story, finding: Finding) -> None:
    job = finding.job
    title = story.job(job)
    if finding.cause == "pruned":
        story.say(f"No run of {title} from then is kept: the history has pruned its old runs.")
        return
    if finding.era.knowledge == "unborn":
        story.say(f"{title} did not exist yet.")
    elif finding.era.schedule:
        story.say(f"{title} has had no due time yet.")
    elif job.spec.after:
        story.say(f"{title} has not run yet, since the jobs that it follows have not.")
    else:
        story.say(f"{title} has not run yet, and has no times of its own.")
    _tell_creation(story, finding)


def _tell_creation(story: Story, finding: Finding) -> None:
    job = finding.job
    change = finding.past[1].began_with
    if change and change.action == "created":
        story.say(f"It was created {when_and_who(change, job.zone)}.")
    else:
        story.say(f"It was created at {words.of_time(job.created, job.zone)}.")


def _tell_not_created(story: Story, finding: Finding, due: float) -> None:
    if finding.era.knowledge == "unborn":
        story.say(f"{_did_not_run(story, finding)}, since it did not exist yet.")
        _tell_creation(story, finding)
    else:
        story.say(f"{_did_not_run(story, finding)}, since only a later edit gave it that time.")
        advise_running(story, finding.job, due)


def _tell_paused(story: Story, finding: Finding, due: float) -> None:
    job = finding.job
    story.say(f"{_did_not_run(story, finding)}, since it was paused.")
    stretch = eras.stretch_around(finding.past, finding.place, lambda timing: timing.is_paused)
    story.tell_stretch(stretch, "paused", "resumed", job.zone)
    # To resume a job runs no past time, which is what a job that follows it needs.
    if job.paused and not job.deleted and story.subject is job:
        story.advise_resuming_job(job)
    else:
        advise_running(story, job, due)


def _tell_not_loaded(story: Story, finding: Finding, due: float) -> None:
    job = finding.job
    story.say(f"{_did_not_run(story, finding)}, since its file was not loaded.")
    stretch = eras.stretch_around(finding.past, finding.place, lambda timing: timing.is_unloaded)
    story.tell_stretch(stretch, "unloaded", "loaded again", job.zone)
    source = story.db.get(Source, job.source)
    if job.is_unloaded and source and source.error:
        story.say(f"The error is: {source.error}.")
    advise_running(story, job, due)


def _tell_excluded(story: Story, finding: Finding, due: float) -> None:
    schedule = finding.era.schedule
    exclusion = schedule.exclusion(int(due)) if schedule else None
    assert exclusion
    entry = quoted(exclusion.entry)
    if exclusion.field == "except":
        holiday = f" ({exclusion.holiday})" if exclusion.holiday else ""
        reason = f"its except has {entry}{holiday}"
    else:
        reason = f"its {exclusion.field} is {entry}"
    story.say(f"{_did_not_run(story, finding)}, since {reason}.")


def _tell_missed(story: Story, finding: Finding, due: float) -> None:
    job = finding.job
    story.say(f"{story.job(job)} missed its time {words.of_time(due, job.zone)}.")
    if not tell_downtime(story, due + job.jitter_seconds, job.zone):
        story.say("The daemon was stuck then, or its clock jumped over that time.")
    if finding.missed_record:
        story.say(f"The skipped {story.run(finding.missed_record.id)} records the times missed.")
    advise_running(story, job, due)


def _tell_pruned(story: Story, finding: Finding, due: float) -> None:
    job = finding.job
    start = f"What {story.job(job)} did at {words.of_time(due, job.zone)} is no longer known"
    if finding.era.knowledge == "forgotten":
        story.say(f"{start}: no run for that time is kept, and its changes do not reach that far.")
    else:
        story.say(f"{start}: the history has pruned its runs of that time.")
    tell_downtime(story, due, job.zone)


def _tell_earlier_schedule(story: Story, finding: Finding) -> None:
    """Name the schedule that gave the due time, if the job has another one now."""
    then = finding.era.timing
    if not then.cron or finding.era.knowledge != "known":
        return
    if (then.cron, then.timezone) == (finding.job.spec.cron, finding.job.spec.timezone):
        return
    stretch = eras.stretch_around(
        finding.past,
        finding.place,
        lambda timing: (timing.cron, timing.timezone) == (then.cron, then.timezone),
    )
    sentence = f"Its schedule was then {quoted(then.cron)} in {then.timezone}"
    if stretch.ended_with:
        sentence += f", and was changed {when_and_who(stretch.ended_with, finding.job.zone)}"
    story.say(f"{sentence}.")


TELLERS: dict[GapCause, Callable[[Story, Finding, float], None]] = {
    "not_created": _tell_not_created,
    "paused": _tell_paused,
    "not_loaded": _tell_not_loaded,
    "excluded": _tell_excluded,
    "missed": _tell_missed,
    "pruned": _tell_pruned,
}
