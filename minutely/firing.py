"""A firing becomes a flow: it waits its turn behind earlier ones, passes its gate, and is opened."""

from collections.abc import Iterable, Sequence

from minutely import alerts, runs, stats, workflow
from minutely.rows import Hold, Job, Run, Trigger
from minutely.schedule import CACHE_SIZE
from minutely.store import Session, Store
from minutely.times import iso

MAX_WAITING_FLOWS = 10_000
SERIES = ("backfill", "catchup")  # These go in order, skip nothing, and cost a job none of its regular firings.


def rehearse(store: Store, moment: float) -> None:
    """Shortly before a firing, work out the times after it. They are cached, and it then has less to do."""
    with store.read() as db:
        for job in db.find(Job, "WHERE next = ? ORDER BY priority DESC, id LIMIT ?", moment, CACHE_SIZE):
            job.spec.schedule.after(job.due)


def new_flow(db: Session, job: Job, due: float, trigger: Trigger) -> Run:
    """The first run of a flow. The caller goes on to admit it."""
    id = db.next_number("run")
    run = Run(id, job.id, id, job.id, trigger, due, job.zone, job.spec.name, priority=job.priority)
    if job.spec.after and trigger in ("schedule", "catchup"):
        run.since = job.last_due or 2 * due - (job.spec.schedule.after(due) or 2 * due)
    job.last_run = id
    job.flows_kept += 1
    db.save(job)
    return run


def admit(db: Session, firsts: Sequence[Run]) -> None:
    """Open each new flow, or hold it or skip it, by its job's overlap rule."""
    fronts = front_runs(db, (run.job for run in firsts))
    for run in firsts:
        overlap = db.job_of(run).spec.overlap
        front = fronts.setdefault(run.job, run)
        if front is run or (overlap == "allow" and run.trigger not in SERIES):
            open_flow(db, run)
            continue
        in_series = run.trigger in SERIES or (db.get(Run, front.flow) or front).trigger in SERIES
        if overlap == "skip" and not in_series:
            skip(db, run, "skipped", f"run {front.id} is still {'going' if front.started else front.state}")
        elif run.trigger != "backfill" and count_waiting(db, run.job) >= MAX_WAITING_FLOWS:
            skip(db, run, "skipped", f"{MAX_WAITING_FLOWS} earlier runs are already waiting")
        else:
            if overlap == "replace" and not in_series:
                for earlier in db.find(Run, "WHERE root = ? AND ended IS NULL", run.job):
                    runs.cancel(db, earlier, f"replaced by run {run.id}")
            runs.wait(db, run, Hold.TURN, "waits for the runs before it")


def skip(db: Session, run: Run, news: str, reason: str) -> None:
    runs.end(db, run, "skipped", reason)
    db.news.append((news, run))


def record_missed(db: Session, job: Job, first: int, resumed: float) -> None:
    """One skipped run stands for all the firings that were missed."""
    run = new_flow(db, job, first, "schedule")
    span = f"from {iso(first, run.zone)} until before {iso(resumed, run.zone)}"
    skip(db, run, "missed", f"missed the firings {span}, as no scheduler was running")


def open_flow(db: Session, run: Run) -> None:
    if run.since is not None:
        parents = db.find(Job, "WHERE id IN (SELECT parent FROM edges WHERE child = ? AND is_gate = 1)", run.job)
        if missing := [parent.title for parent in parents if parent.succeeded_due <= run.since]:
            until = db.job_of(run).next or db.now + 86400
            return runs.wait(db, run, Hold.GATE, f"waits for a success of {', '.join(missing[:10])}", until)
    workflow.open_steps(db, run)


def end_waits(db: Session) -> None:
    for run in db.find(Run, "WHERE state = 'waiting' AND turn <= ?", db.now):
        if run.hold == Hold.GATE:
            skip(db, run, "skipped", f"its next firing came while it still {run.reason}")
        else:
            runs.enqueue(db, run)


def settle(db: Session, default_receivers: Sequence[str]) -> None:
    """Draw the consequences of the runs that ended in this session, and of those that end in turn."""
    while db.ended:
        ended, db.ended = db.ended, []
        db.get_many(Job, (run.job for run in ended))
        succeeded = [run.job for run in ended if stats.count(db, run) and db.job_of(run).is_followed]
        for run in ended:
            workflow.advance(db, run)
        if succeeded:
            gated = "root IN (SELECT child FROM edges WHERE parent IN ?) AND ended IS NULL AND hold = ?"
            for run in db.find(Run, f"WHERE {gated}", succeeded, Hold.GATE.value):
                open_flow(db, run)
        for front in front_runs(db, (run.root for run in ended)).values():
            if front.hold == Hold.TURN:
                open_flow(db, front)
    while db.news:
        alerts.post(db, *db.news.pop(0), default_receivers)


def count_waiting(db: Session, job_id: int) -> int:
    waiting = "SELECT COUNT(*) FROM runs WHERE root = ? AND ended IS NULL AND hold = ?"
    return int(db.value(waiting, job_id, Hold.TURN.value))


def front_runs(db: Session, job_ids: Iterable[int]) -> dict[int, Run]:
    """For each job with a flow that has not ended: the run that is furthest along."""
    front = "SELECT id FROM runs WHERE root = jobs.id AND ended IS NULL ORDER BY hold, id LIMIT 1"
    found = db.find(Run, f"WHERE id IN (SELECT ({front}) FROM jobs WHERE jobs.id IN ?)", list(set(job_ids)))
    return {run.root: run for run in found}
