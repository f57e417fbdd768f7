"""From a due time to the queue: a firing becomes a run, which waits its turn behind the earlier ones of its job."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from minutely.core import lifecycle
from minutely.errors import Refusal
from minutely.schedule.times import iso
from minutely.store import events
from minutely.store.rows import Job, Run, Trigger, WaitReason
from minutely.store.session import Session

MAX_CATCHUP = 100
MISSED_SECONDS = 60
MAX_WAITING = 10_000
RECENT_RESULTS = 12
REPLAYS = (
    "backfill",
    "catchup",
)  # These go in order, skip nothing, and cost a job none of its regular firings.
DUE = "WHERE next <= ? ORDER BY next, priority DESC, id LIMIT ?"
HAS_FIRED = f"ended IS NULL AND wait_reason <= {WaitReason.TURN}"  # A join that is still gathering its parents has not.
IS_UNDER_WAY = f"ended IS NULL AND wait_reason IN ({WaitReason.NOTHING}, {WaitReason.RETRY}, {WaitReason.PAUSE})"
# For each job, the run that is furthest along: of its own firings, or else as a step of another job's.
FRONTS = f"""WHERE id IN (SELECT (SELECT id FROM runs WHERE root = jobs.id AND {HAS_FIRED}
    ORDER BY wait_reason, id LIMIT 1) FROM jobs WHERE jobs.id IN ?)"""
STEPS_UNDER_WAY = f"WHERE job IN ? AND job <> root AND {IS_UNDER_WAY}"


def new_run(db: Session, job: Job, due: float, trigger: Trigger) -> Run:
    """The first run of a firing. The caller goes on to admit it."""
    id = db.next_number("run")
    run = Run(
        id, job.id, id, job.id, trigger, due, job.zone, job.spec.name, priority=job.spec.priority
    )
    if trigger in ("manual", "backfill"):
        run.origin = trigger
    if job.spec.after and trigger in ("schedule", "catchup"):
        run.since = job.last_due or 2 * due - (job.spec.schedule.after(due) or 2 * due)
        if trigger == "catchup":  # The period of the next one to be caught up begins here.
            job.last_due = int(due)
    job.last_run = id
    job.flows_kept += 1
    db.emit(events.FIRING_CREATED, run)
    db.save(job)
    return run


def catch_up(db: Session, job: Job) -> tuple[list[int], int]:
    """Of the job's times that have come: those to run, nearly always one, and the last. The others are recorded."""
    spec, first, now = job.spec, job.due or 0, db.now - job.jitter_seconds
    dues = spec.schedule.latest(first, now, MAX_CATCHUP if spec.catchup == "all" else 1)
    last = dues[-1]
    was_away = max(db.store.opened - job.jitter_seconds, job.schedule_changed_at) > last + 1
    if spec.catchup == "none" and (was_away or now - last > MISSED_SECONDS):
        dues = []
    if first not in dues:
        span = f"from {iso(first, job.zone)} until before {iso(dues[0] if dues else last + 1, job.zone)}"
        reason = (
            "its time had passed"
            if job.is_once
            else f"missed the firings {span}, as no scheduler was running"
        )
        lifecycle.transition(db, new_run(db, job, first, "schedule"), "end", "missed", reason)
    return dues, last


def give_up(db: Session, job: Job, refusal: Refusal) -> None:
    """A job whose schedule cannot be read any more fails alone."""
    run = new_run(db, job, job.due or db.now, "manual")
    run.trigger = "schedule"
    lifecycle.transition(
        db,
        run,
        "end",
        "unstartable",
        f"cannot fire until it is edited or the daemon restarts: {refusal}",
    )
    job.last_due, job.next, job.has_invalid_schedule = job.due, None, True
    db.save(job)


def admit(db: Session, runs: Sequence[Run]) -> None:
    """Open each new firing, or hold it or skip it, by its job's overlap rule."""
    if not runs:
        return
    fronts, opened = active_runs(db, (run.job for run in runs)), []
    db.get_many(Run, (front.flow for front in fronts.values()))
    waiting = count_waiting(db, fronts)
    replaced = {}
    for run in runs:
        overlap = db.job_of(run).spec.overlap
        front = fronts.setdefault(run.job, run)
        if front is run or (overlap == "allow" and run.trigger not in REPLAYS):
            opened.append(run)
            continue
        in_series = run.trigger in REPLAYS or (db.get(Run, front.flow) or front).trigger in REPLAYS
        is_once = run.trigger == "schedule" and db.job_of(run).is_once
        is_event = (
            run.inherited or run.trigger == "after" or is_once
        )  # No later firing could stand in for it.
        if overlap == "skip" and not in_series and not is_event:
            lifecycle.transition(
                db,
                run,
                "end",
                "overlap",
                f"run {front.id} is still {'going' if front.started else front.state}",
            )
        elif waiting[run.job] >= MAX_WAITING and not is_event:
            lifecycle.transition(
                db, run, "end", "overlap", f"{MAX_WAITING} earlier runs are already waiting"
            )
        else:
            lifecycle.transition(db, run, "wait", "turn", "waits for the runs before it")
            if overlap == "replace" and not in_series:
                replaced[run.job] = run
    if replaced:
        _cancel_earlier(db, replaced)
    db.store.planner(db, opened)


def make_ready(db: Session, runs: list[Run]) -> None:
    """Queue these runs, each as so many shards as its job asks for."""
    sharded = []
    for run in runs:
        shards = db.job_of(run).spec.shards
        if run.shards or shards == 1:  # A run that is retried has its shard already.
            run.shards = run.shards or 1
            lifecycle.enqueue(db, run)
            continue
        texts = [None] * shards if isinstance(shards, int) else shards
        for number, text in enumerate(texts):
            shard = replace(run, id=db.next_number("run")) if number else run
            shard.shard, shard.shards, shard.shard_text = number, len(texts), text
            lifecycle.enqueue(db, shard)
            sharded.append(shard)
    if sharded:
        db.store.placement(db).spread(sharded)


def end_waits(db: Session) -> None:
    over = db.find(Run, "WHERE state = 'waiting' AND wake_at <= ?", db.now)
    db.get_many(Job, (run.job for run in over))
    for run in over:
        if run.cause == "retry":
            lifecycle.enqueue(db, run)
        else:
            lifecycle.transition(
                db, run, "end", run.cause, f"its next firing came while it still {run.reason}"
            )


def note_results(db: Session, ended: list[Run]) -> None:
    """Keep on each job how it last fared. A job has "succeeded" when all the shards of a firing have."""
    db.get_many(Job, (run.job for run in ended))
    unfinished = set()
    if sharded := [run for run in ended if run.shards > 1]:
        others = (
            "SELECT DISTINCT flow, job FROM runs WHERE flow IN ? AND state || '' <> 'succeeded'"
        )
        unfinished = set(db.query(others, list({run.flow for run in sharded})))
    for run in ended:
        job = db.job_of(run)
        run.project = job.project or ""
        job.recent = (*job.recent[1 - RECENT_RESULTS :], run.state)
        if run.is_failure:
            job.failing, job.failed_at = 1, run.ended
            job.failed_flow = max(job.failed_flow, run.flow)
        elif run.state == "succeeded" and (run.flow, run.job) not in unfinished:
            unfinished.add((run.flow, run.job))  # So that its other shards do not count again.
            job.succeeded_at = run.ended
            if run.flow >= job.failed_flow:
                job.failing = 0
            if (due := min(run.due, db.now)) >= job.succeeded_due:
                job.succeeded_due, job.succeeded_flow = due, run.flow
            db.emit(events.FIRING_SUCCEEDED, run)
        db.save(run)
        db.save(job)


def open_next(db: Session, ended: list[Run]) -> None:
    fronts = active_runs(db, {id for run in ended for id in (run.job, run.root)})
    db.store.planner(db, [front for front in fronts.values() if front.cause == "turn"])


def count_waiting(db: Session, job_ids: Iterable[int]) -> Counter[int]:
    counts = f"SELECT root, COUNT(*) FROM runs WHERE root IN ? AND ended IS NULL AND wait_reason = {WaitReason.TURN} GROUP BY root"
    return Counter(dict(db.query(counts, ids))) if (ids := list(job_ids)) else Counter()


def active_runs(db: Session, job_ids: Iterable[int]) -> dict[int, Run]:
    jobs = db.get_many(Job, job_ids)
    fronts = {run.root: run for run in db.find(Run, FRONTS, list(jobs))} if jobs else {}
    if steps := [job.id for job in jobs.values() if job.is_follower]:
        fronts |= {run.job: run for run in db.find(Run, STEPS_UNDER_WAY, steps)}
    return fronts


def _cancel_earlier(db: Session, newest: dict[int, Run]) -> None:
    own = db.find(Run, f"WHERE root IN ? AND {HAS_FIRED}", list(newest))
    for run in own + db.find(Run, STEPS_UNDER_WAY, list(newest)):
        newer = newest.get(run.root) or newest[run.job]
        if run is not newer and not run.ended and run.trigger not in REPLAYS:
            lifecycle.transition(db, run, "cancel", "replaced", f"replaced by run {newer.id}")
