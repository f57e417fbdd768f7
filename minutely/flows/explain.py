"""What a job will wait for, in words, for `minutely check` and the plan of an apply."""

from collections.abc import Sequence
from itertools import islice

from minutely.flows import dates
from minutely.flows.links import Links
from minutely.flows.needs import Followed, Follower, Need
from minutely.flows.timetable import PERIODS_AHEAD, Firing, JoinTimetable
from minutely.schedule.times import iso
from minutely.store.rows import Job
from minutely.store.session import Session

EXAMPLES = 2
WHICH_FIRINGS = {
    "latest": "the last firing of {} since this job's previous time",
    "this_hour": "all firings of {} in the same hour",
    "last_hour": "all firings of {} in the hour before",
    "today": "all firings of {} on the same date",
    "yesterday": "all firings of {} on the day before",
    "this_week": "all firings of {} in the same week",
    "last_week": "all firings of {} in the week before",
    "this_month": "all firings of {} in the same month",
    "last_month": "all firings of {} in the month before",
}


def waits(db: Session, jobs: Sequence[Job]) -> dict[int, list[str]]:
    """By job id, some sentences for each of these jobs that follows jobs of other flows."""
    known = Links()
    known.load(db, [job.id for job in jobs if job.spec.after])
    followers = [known.followers[job.id] for job in jobs if job.spec.after]
    return {each.job: _sentences(db, each) for each in followers if each.followed}


def _sentences(db: Session, follower: Follower) -> list[str]:
    jobs = db.get_many(Job, [each.job for each in follower.followed])
    titles = {id: job.title for id, job in jobs.items()}
    rule = ", and for ".join(_rule(each, titles[each.job]) for each in follower.followed)
    sentences = [f"Each run waits for {rule}."]
    table = follower.timetable
    if not table:
        return sentences
    horizon = float("inf")
    if isinstance(table, JoinTimetable):
        sentences.append(f"It has one run for each {table.unit} in which they all fire.")
        horizon = db.now + PERIODS_AHEAD * dates.LONGEST_SECONDS[table.unit]
    upcoming = list(islice(table.between(db.now, horizon), EXAMPLES))
    if not upcoming:
        sentences.append("No such run is in sight, so check the schedules and the period.")
    return sentences + [_example(follower, own, table.zone, titles) for own in upcoming]


def _rule(followed: Followed, title: str) -> str:
    if not followed.timetable:
        return f"a new success of {title}, which has no repeating schedule"
    return WHICH_FIRINGS[followed.word].format(title)


def _example(follower: Follower, own: Firing, zone: str, titles: dict[int, str]) -> str:
    start = f"The run for {own.date}, due {iso(own.due, zone)},"
    needs = follower.needs(own)
    for need in needs:
        if need.firings == ():
            return f"{start} is skipped, since {titles[need.job]} has no firing in its period."
    zones = {each.job: each.timetable.zone for each in follower.followed if each.timetable}
    parts = [_needed(need, titles[need.job], zones.get(need.job, zone)) for need in needs]
    return f"{start} needs {'; '.join(parts)}."


def _needed(need: Need, title: str, zone: str) -> str:
    if not need.firings:
        return f"a new success of {title}"
    first = iso(need.firings[0].due, zone)
    if len(need.firings) == 1:
        return f"{title} of {first}"
    last = iso(need.firings[-1].due, zone)
    return f"{len(need.firings)} firings of {title}, from {first} to {last}"
