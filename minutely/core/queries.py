"""The core's SQL, as named queries. Only the query for due jobs is in cron.py, to be seen there.

Some queries write `state || ''` or `next + 0`. That keeps the database from using the index on that
column, so that it takes a better one.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from minutely.store.rows import Job, Meta, Run, WaitReason
from minutely.store.session import Session

# A run that still waits for its period has not fired, and holds up no other.
HAS_FIRED = f"""ended IS NULL AND wait_reason <= {WaitReason.TURN}
    AND wait_reason <> {WaitReason.GATE}"""
IS_UNDER_WAY = f"""ended IS NULL
    AND wait_reason IN ({WaitReason.NOTHING}, {WaitReason.RETRY}, {WaitReason.PAUSE})"""
STEPS_UNDER_WAY = f"WHERE job IN ? AND job <> root AND {IS_UNDER_WAY}"


# What the scheduler has to do next.


class SchedulerState(NamedTuple):
    meta: Meta
    due: float  # This is the earliest time at which a job fires or a wait is over.
    has_queue: bool
    owns_runs: bool


def scheduler_state(db: Session, process_id: str) -> SchedulerState:
    """All that a poll needs, in one round trip.

    Each MIN and ORDER BY matches an index, which makes PostgreSQL use that index. With EXISTS, it
    might read through all the runs.
    """
    select = """SELECT doc,
        (SELECT MIN(next) FROM jobs WHERE next IS NOT NULL),
        (SELECT MIN(wake_at) FROM runs WHERE wake_at IS NOT NULL),
        (SELECT MIN(skip_at) FROM runs WHERE skip_at IS NOT NULL),
        (SELECT MIN(queue_key) FROM runs WHERE queue_key IS NOT NULL) IS NOT NULL,
        (SELECT 1 FROM runs WHERE owner = ? ORDER BY group_name LIMIT 1)
        FROM meta"""
    document, *next_times, has_queue, owns_runs = db.query(select, process_id)[0]
    times = [moment for moment in next_times if moment is not None]
    meta = msgspec.json.decode(document, type=Meta)
    return SchedulerState(meta, min(times, default=math.inf), bool(has_queue), bool(owns_runs))


def next_jobs(db: Session, limit: int) -> list[Job]:
    return db.find(Job, "WHERE next IS NOT NULL ORDER BY next LIMIT ?", limit)


def count_jobs_due_at(db: Session, due: float, limit: int) -> int:
    select = "SELECT COUNT(*) FROM (SELECT 1 FROM jobs WHERE next = ? LIMIT ?) AS due"
    return int(db.value(select, due, limit))


def is_any_due_job_running(db: Session, due: float) -> bool:
    select = """SELECT 1 FROM runs JOIN jobs ON jobs.id = root
        WHERE owner IS NOT NULL AND next + 0 = ? LIMIT 1"""
    return bool(db.query(select, due))


def is_any_job_due_before(db: Session, moment: float) -> bool:
    return bool(db.query("SELECT 1 FROM jobs WHERE next < ? ORDER BY next LIMIT 1", moment))


def runs_to_wake(db: Session) -> list[Run]:
    """The runs whose wait is over, and those that are now too late to start."""
    return db.find_any(Run, ["wake_at <= ?", "skip_at <= ?"], db.now, db.now)


# Jobs.


def jobs_named(db: Session, names: list[str]) -> list[Job]:
    return db.find(Job, "WHERE name IN ?", names) if names else []


def jobs_for_boot(db: Session) -> list[Job]:
    """The @reboot jobs, and those whose schedule could not be read."""
    return db.find(Job, "WHERE at_boot = 1 AND deleted IS NULL")


def jobs_that_follow_the_clock(db: Session) -> list[Job]:
    """All but the one-off jobs that are still to fire, whose time the user named."""
    return db.find(Job, "WHERE is_once = 0 OR expires IS NOT NULL")


# The runs of a job or a flow.


def furthest_runs(db: Session, job_ids: list[int]) -> list[Run]:
    """Of each job's own firings, the unended run that is furthest along."""
    furthest = f"""SELECT id FROM runs WHERE root = jobs.id AND {HAS_FIRED}
        ORDER BY wait_reason, id LIMIT 1"""
    clause = f"WHERE id IN (SELECT ({furthest}) FROM jobs WHERE jobs.id IN ?)"
    return db.find(Run, clause, job_ids) if job_ids else []


def unended_runs(db: Session, job_ids: list[int]) -> list[Run]:
    """All the unended runs of these jobs' own firings, with their steps."""
    return db.find(Run, f"WHERE root IN ? AND {HAS_FIRED}", job_ids)


def steps_under_way(db: Session, job_ids: list[int]) -> list[Run]:
    """The runs of these jobs that are under way in the flows of other jobs."""
    return db.find(Run, STEPS_UNDER_WAY, job_ids) if job_ids else []


def unstarted_runs(db: Session, job_ids: list[int]) -> list[Run]:
    clause = "WHERE job IN ? AND state IN ('waiting', 'queued')"
    return db.find(Run, clause, job_ids) if job_ids else []


def jobs_with_unended_runs(db: Session, job_ids: list[int]) -> set[int]:
    select = """SELECT job FROM runs WHERE root IN ? AND ended IS NULL AND job = root
        UNION SELECT job FROM runs WHERE job IN ? AND ended IS NULL AND job <> root"""
    return {job_id for (job_id,) in db.query(select, job_ids, job_ids)} if job_ids else set()


def all_unended_runs(db: Session) -> list[Run]:
    return db.find(Run, "WHERE ended IS NULL")


def waiting_runs_of_flow(db: Session, flow: int) -> list[Run]:
    return db.find(Run, "WHERE flow = ? AND state || '' = 'waiting'", flow)


def count_backlogs(db: Session, job_ids: list[int]) -> Counter[int]:
    select = f"""SELECT root, COUNT(*) FROM runs
        WHERE root IN ? AND ended IS NULL AND wait_reason = {WaitReason.TURN} GROUP BY root"""
    return Counter(dict(db.query(select, job_ids))) if job_ids else Counter()


def begun_firings(db: Session, flows: Collection[int]) -> set[tuple[int, int]]:
    """The flow and the job of each run in these flows that has started."""
    select = "SELECT DISTINCT flow, job FROM runs WHERE flow IN ? AND first_started IS NOT NULL"
    return set(db.query(select, list(flows))) if flows else set()


def firings_not_succeeded(db: Session, flows: Collection[int]) -> set[tuple[int, int]]:
    """The flow and the job of each run in these flows that has not succeeded."""
    select = "SELECT DISTINCT flow, job FROM runs WHERE flow IN ? AND state || '' <> 'succeeded'"
    return set(db.query(select, list(flows))) if flows else set()


# The queue.


def queue_heads(db: Session) -> list[Run]:
    """The first run of each queue key.

    The query hops through the index from key to key, so a blocked queue costs the same however
    long it is.
    """
    clause = """WHERE id IN (
        WITH RECURSIVE queues(name) AS (
            SELECT MIN(queue_key) FROM runs WHERE queue_key IS NOT NULL
            UNION ALL
            SELECT (SELECT MIN(queue_key) FROM runs WHERE queue_key > name)
            FROM queues WHERE name IS NOT NULL)
        SELECT (SELECT id FROM runs WHERE queue_key = name ORDER BY queue_rank, id LIMIT 1)
        FROM queues)"""
    return db.find(Run, clause)


def first_queued(db: Session, counts_by_key: Sequence[tuple[str | None, int]]) -> list[Run]:
    """So many runs from the front of each of these queues."""
    return db.find_each(Run, "WHERE queue_key = ? ORDER BY queue_rank, id LIMIT ?", counts_by_key)


def assigned_runs(db: Session, process_id: str) -> list[Run]:
    """The runs that another process has given to this one, and that it has not started yet."""
    return db.find(Run, "WHERE owner = ? AND state || '' = 'queued'", process_id)


def still_without_slot(db: Session, run_ids: list[int]) -> set[int]:
    """Those of these runs that are queued, and have not been given to a process."""
    select = "SELECT id FROM runs WHERE id IN ? AND state || '' = 'queued' AND owner IS NULL"
    return {id for (id,) in db.query(select, run_ids)}


def count_slots_in_use(db: Session) -> list[tuple[str, str | None, int, int]]:
    """Each row has a process, a group, 1 for calls or 0 for commands, and a count of runs."""
    select = """SELECT owner, group_name, COALESCE(is_call, 0), COUNT(*) FROM runs
        WHERE owner IS NOT NULL GROUP BY owner, group_name, is_call"""
    return db.query(select)


# Processes and nodes.


def runs_owned_by(db: Session, process_ids: list[str]) -> list[Run]:
    return db.find(Run, "WHERE owner IN ?", process_ids)


def abandoned_runs(db: Session, away_ids: list[str]) -> list[Run]:
    """The runs whose process is gone, or is one of those that are away."""
    clause = "WHERE owner IS NOT NULL AND (owner IN ? OR owner NOT IN (SELECT id FROM processes))"
    return db.find(Run, clause, away_ids)


def delete_processes(db: Session, process_ids: list[str]) -> None:
    db.change("DELETE FROM processes WHERE id IN ?", process_ids)


def delete_all_nodes(db: Session) -> None:
    db.change("DELETE FROM nodes")


# Pruning the history.

# This picks the first run of each flow whose runs have all ended. With NOT EXISTS, PostgreSQL may
# read all the runs that have not ended, once for each flow.
FLOW_HAS_ENDED = """id = flow
    AND (SELECT COUNT(*) = COUNT(ended) FROM runs step WHERE step.flow = runs.id)"""
# Of a job's oldest flows, this picks those that ended first: a run that hung for a day must not go
# the moment that it ends. Flows that ended within some seconds go in the order of their ids.
FLOWS_ENDED_FIRST = f"""
    WHERE id IN (SELECT id FROM runs WHERE job = ? AND {FLOW_HAS_ENDED} ORDER BY id LIMIT ?)
    ORDER BY (SELECT CAST(MAX(ended + 2) / 10 AS BIGINT) FROM runs step WHERE step.flow = runs.id),
        id
    LIMIT ?"""
FURTHER_FLOWS_TO_COMPARE = 20


def jobs_with_more_flows_than(db: Session, count: int) -> list[int]:
    return [id for (id,) in db.query("SELECT id FROM jobs WHERE flows_kept > ?", count)]


def expired_jobs(db: Session) -> list[int]:
    return [id for (id,) in db.query("SELECT id FROM jobs WHERE expires <= ? LIMIT 100000", db.now)]


def count_unended_flows(db: Session, job_ids: list[int]) -> Counter[int]:
    select = """SELECT root, COUNT(DISTINCT flow) FROM runs
        WHERE root IN ? AND ended IS NULL GROUP BY root"""
    return Counter(dict(db.query(select, job_ids)))


def flows_that_ended_first(db: Session, counts_by_job: dict[int, int]) -> list[Run]:
    """The first runs of so many ended flows of each job."""
    cases = [(id, count + FURTHER_FLOWS_TO_COMPARE, count) for id, count in counts_by_job.items()]
    return db.find_each(Run, FLOWS_ENDED_FIRST, cases)


def oldest_ended_flows(db: Session, count: int) -> list[Run]:
    return db.find(Run, f"WHERE {FLOW_HAS_ENDED} ORDER BY id LIMIT ?", count)


def first_runs_of_jobs(db: Session, job_ids: list[int]) -> list[Run]:
    """The first runs of all the flows that these jobs began."""
    return db.find(Run, "WHERE job IN ? AND id = flow", job_ids)


def runs_of_jobs(db: Session, job_ids: list[int]) -> list[Run]:
    return db.find(Run, "WHERE job IN ?", job_ids)


def run_ids_of_flows(db: Session, flows: list[int]) -> list[int]:
    return [id for (id,) in db.query("SELECT id FROM runs WHERE flow IN ?", flows)]


def delete_runs(db: Session, run_ids: list[int]) -> None:
    db.change("DELETE FROM runs WHERE id IN ?", run_ids)
    db.next_number("pruned", len(run_ids))


def delete_variables(db: Session, column: Literal["id", "flow"], ids: list[int]) -> None:
    stored_bytes = db.value(f"SELECT SUM(stored_bytes) FROM variables WHERE {column} IN ?", ids)
    if stored_bytes:
        db.change(f"DELETE FROM variables WHERE {column} IN ?", ids)
        db.next_number("bytes", -int(stored_bytes))


def delete_jobs_without_runs(db: Session, job_ids: list[int], others_expire_at: float) -> None:
    has_no_runs = "NOT EXISTS (SELECT 1 FROM runs WHERE job = jobs.id)"
    db.change(f"DELETE FROM jobs WHERE id IN ? AND {has_no_runs}", job_ids)
    db.change("UPDATE jobs SET expires = ? WHERE id IN ?", others_expire_at, job_ids)
