"""All the SQL of workflows. A function that is given nothing to look for sends no query.

`x + 0` keeps the database from the index on x, where another index serves better.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from minutely.core.queries import IS_UNDER_WAY
from minutely.flows.rows import FiringRow
from minutely.store.rows import Edge, Job, Run, WaitReason
from minutely.store.session import Session

# Edges.


def replace_edges(db: Session, children: list[int], edges: list[tuple[int, int, int]]) -> None:
    """Give these jobs the edges (parent, child, kind) in place of those that they had."""
    db.change("DELETE FROM edges WHERE child IN ?", children)
    db.insert("edges", ("parent", "child", "kind"), edges)


def set_kind_of_edges(db: Session, children: list[int], kind: Edge) -> None:
    if children:
        db.change(f"UPDATE edges SET kind = {kind} WHERE child IN ?", children)


def edges_into(db: Session, children: list[int]) -> list[tuple[int, int, int]]:
    return db.query("SELECT parent, child, kind FROM edges WHERE child IN ?", children)


def edges_across_flows(db: Session) -> list[tuple[int, int, int]]:
    return db.query(f"SELECT parent, child, kind FROM edges WHERE kind <> {Edge.STEP}")


def edges_above(db: Session, job_ids: list[int]) -> list[tuple[int, int, int]]:
    """The edges (parent, child, kind) that lead to these jobs, directly or not."""
    sql = """
        WITH RECURSIVE above(id) AS (
            SELECT id FROM jobs WHERE id IN ?
            UNION SELECT parent FROM edges JOIN above ON child = above.id)
        SELECT parent, child, kind FROM edges JOIN above ON child = above.id ORDER BY parent"""
    return db.query(sql, job_ids)


def step_edges_below(db: Session, job_ids: list[int]) -> list[tuple[int, int, int]]:
    """For each of these jobs, the edges of the flow that it begins, as (job, parent, child)."""
    sql = f"""
        WITH RECURSIVE below(root, id) AS (
            SELECT id, id FROM jobs WHERE id IN ?
            UNION SELECT root, child FROM edges JOIN below ON parent = below.id
                WHERE kind = {Edge.STEP})
        SELECT root, parent, child FROM edges JOIN below ON parent = below.id
        WHERE kind = {Edge.STEP} ORDER BY child, parent"""
    return db.query(sql, job_ids) if job_ids else []


def join_edges_below(db: Session, job_ids: list[int]) -> list[tuple[int, int]]:
    sql = f"SELECT parent, child FROM edges WHERE parent IN ? AND kind = {Edge.JOIN} ORDER BY child"
    return db.query(sql, job_ids) if job_ids else []


def connected_jobs(db: Session, job_ids: list[int]) -> list[int]:
    """These jobs, and all that edges join to them in either direction."""
    sql = """
        WITH RECURSIVE near(id) AS (
            SELECT id FROM jobs WHERE id IN ?
            UNION SELECT CASE WHEN parent = near.id THEN child ELSE parent END
            FROM near JOIN edges ON parent = near.id OR child = near.id)
        SELECT id FROM near"""
    return [id for (id,) in db.query(sql, job_ids)]


def followers_of(db: Session, job_ids: list[int]) -> list[Job]:
    clause = """WHERE id IN (SELECT child FROM edges WHERE parent IN ?) AND deleted IS NULL
        ORDER BY id"""
    return db.find(Job, clause, job_ids) if job_ids else []


def jobs_with_earlier_times(db: Session) -> list[Job]:
    """The jobs that remember a time at which they were edited."""
    clause = """WHERE doc LIKE '%"earlier_schedules"%' OR doc LIKE '%"join_since"%'
        OR doc LIKE '%"scheduled_since"%'"""
    return db.find(Job, clause)


# Runs.


def runs_of_flows(db: Session, flow_ids: Collection[int]) -> list[Run]:
    return _in_order(db.find(Run, "WHERE flow IN ?", list(flow_ids))) if flow_ids else []


def runs_of_jobs(db: Session, job_ids: Collection[int]) -> list[Run]:
    return _in_order(db.find(Run, "WHERE job IN ?", list(job_ids))) if job_ids else []


def runs_in(db: Session, flow_ids: Collection[int], job_ids: Collection[int]) -> list[Run]:
    """The runs of any of these jobs in any of these flows."""
    if not flow_ids or not job_ids:
        return []
    return _in_order(db.find(Run, "WHERE flow IN ? AND job IN ?", list(flow_ids), list(job_ids)))


def waiting_steps_of_flows(db: Session, flow_ids: Collection[int]) -> list[Run]:
    clause = f"WHERE flow IN ? AND wait_reason = {WaitReason.STEPS}"
    return _in_order(db.find(Run, clause, list(flow_ids)))


def waiting_steps_of_jobs(db: Session, job_ids: Collection[int]) -> list[Run]:
    clause = f"""WHERE job IN ? AND job <> root AND ended IS NULL
        AND wait_reason = {WaitReason.STEPS}"""
    return _in_order(db.find(Run, clause, list(job_ids))) if job_ids else []


def runs_under_way(db: Session, job_ids: Collection[int]) -> list[Run]:
    """The runs of these jobs, in any flow, that have been let through and have not ended."""
    as_step = f"job IN ? AND job <> root AND {IS_UNDER_WAY}"
    as_first = f"root IN ? AND job = root AND {IS_UNDER_WAY}"
    return db.find_any(Run, [as_step, as_first], list(job_ids), list(job_ids)) if job_ids else []


def unfinished_firings(db: Session, runs: Sequence[Run]) -> set[tuple[int, int]]:
    """In the flows of these runs, the (flow, job) of each run that has not ended."""
    sql = "SELECT DISTINCT flow, job FROM runs WHERE flow IN ? AND ended + 0 IS NULL"
    flow_ids = list({run.flow for run in runs})
    return {(flow, job) for flow, job in db.query(sql, flow_ids)} if runs else set()


def latest_flows(db: Session, job_ids: list[int]) -> dict[int, int]:
    """For each job, the latest flow that it began and that was not skipped."""
    sql = """SELECT job, MAX(id) FROM runs WHERE job IN ? AND id = flow AND state <> 'skipped'
        GROUP BY job"""
    return dict(db.query(sql, job_ids))


def _in_order(runs: list[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.id)


# Firings.


def firings_that_await(db: Session, row_ids: list[str], also_load: list[str]) -> list[FiringRow]:
    """The rows that await any of these. The rows in `also_load` come in the same round trip."""
    if not row_ids and not also_load:
        return []
    rows = db.find_any(FiringRow, ["awaits IN ?", "id IN ?"], row_ids, also_load)
    awaited = set(row_ids)
    return [row for row in rows if row.awaits in awaited]


def firings_that_lack(db: Session, job_ids: list[int]) -> list[FiringRow]:
    return db.find(FiringRow, "WHERE job IN ? AND awaits IS NOT NULL", job_ids) if job_ids else []


def firings_due_after(db: Session, time: float) -> list[FiringRow]:
    return db.find(FiringRow, "WHERE due > ?", time)


def delete_firings(db: Session, job_ids: list[int]) -> None:
    if job_ids:
        db.change("DELETE FROM firings WHERE job IN ?", job_ids)


def delete_old_firings(db: Session, flow_ids: list[int], before: float, reach: float) -> None:
    """Delete the old rows of the jobs that have a run in these flows.

    A job's last row stays, for `latest`. So does each row within `reach` seconds of a follower's
    firing that still lacks its period.
    """
    sql = f"""
        DELETE FROM firings
        WHERE job IN (SELECT job FROM runs WHERE flow IN ?) AND due < ? AND recorded < ?
        AND due < (SELECT MAX(due) FROM firings later WHERE later.job = firings.job)
        AND NOT EXISTS (
            SELECT 1 FROM edges JOIN firings lacking ON lacking.job = child
            WHERE parent = firings.job AND kind <> {Edge.STEP} AND lacking.awaits IS NOT NULL
            AND lacking.due BETWEEN firings.due - ? AND firings.due + ?)"""
    db.change(sql, flow_ids, before, before, reach, reach)


# Flows.

FLOW_COLUMNS = ("id", "job", "state", "ended")
# The table says "running" until a flow ends or is paused. A flow that waits for its turn, or of
# which no step has started, is shown in the state of the run that holds it up.
SHOWN_STATE = f"""CASE
    WHEN state <> 'running' THEN state
    WHEN EXISTS (SELECT 1 FROM runs WHERE flow = flows.id AND wait_reason + 0 = {WaitReason.TURN})
        THEN 'waiting'
    WHEN EXISTS (SELECT 1 FROM runs WHERE flow = flows.id AND first_started IS NOT NULL)
        THEN 'running'
    ELSE (SELECT state FROM runs WHERE runs.id = flows.id) END"""


class FlowSearch(NamedTuple):
    """The filters of a list of flows. One that is None does not filter."""

    job: int | None
    state: str | None
    date: str | None
    before: int | None
    ended_since: float | None
    ended_until: float | None
    limit: int


def search_flows(db: Session, search: FlowSearch) -> list[tuple[int, str, float | None]]:
    """The id, the state and the end of each flow that matches, newest first."""
    # A flow is filed under its first job, which is at or above the one that was asked for.
    has_job = f"""job IN (WITH RECURSIVE above(id) AS (
            SELECT CAST(? AS BIGINT)
            UNION SELECT parent FROM edges JOIN above ON child = above.id WHERE kind = {Edge.STEP})
        SELECT id FROM above)"""
    has_state = "state = ?"
    if search.state in ("waiting", "queued", "running"):
        has_state = f"state = 'running' AND {SHOWN_STATE} = ?"
    filters = {
        has_job: search.job,
        has_state: search.state,
        "id IN (SELECT id FROM runs WHERE date = ?)": search.date,
        "id < ?": search.before,
        "ended >= ?": search.ended_since,
        "ended < ?": search.ended_until,
    }
    used = {condition: value for condition, value in filters.items() if value is not None}
    where = " AND ".join(["TRUE", *used])
    sql = f"SELECT id, {SHOWN_STATE}, ended FROM flows WHERE {where} ORDER BY id DESC LIMIT ?"
    return db.query(sql, *used.values(), search.limit)


def holdups(db: Session, flow_ids: list[int]) -> list[Run]:
    """For each of these flows, the run that best says why it has not succeeded."""
    rank = """CASE
        WHEN step.state IN ('failed', 'timed_out', 'lost') THEN 1
        WHEN step.state = 'cancelled' THEN 2
        WHEN step.ended IS NULL THEN 3
        WHEN step.state = 'skipped' AND step.doc NOT LIKE '%"cause":"condition"%'
            AND step.doc NOT LIKE '%"cause":"unneeded"%' THEN 4
        ELSE 5 END"""
    best = f"SELECT step.id FROM runs step WHERE flow = head.id ORDER BY {rank}, step.id LIMIT 1"
    clause = f"WHERE id IN (SELECT ({best}) FROM runs head WHERE head.id IN ?)"
    return db.find(Run, clause, flow_ids) if flow_ids else []


def insert_flows(db: Session, firsts: Sequence[Run]) -> None:
    rows = [(run.id, run.job, "running", None) for run in firsts]
    db.insert("flows", FLOW_COLUMNS, rows, "ON CONFLICT (id) DO NOTHING")


def runs_of_idle_flows(db: Session, flow_ids: Collection[int]) -> list[Run]:
    """All the runs of each of these flows that is recorded as going, but has nothing under way.

    Looking among the job's unended runs is quick for a flow of many steps. Leaving out those that
    wait for their period or their turn keeps it quick behind a long backfill.
    """
    clause = f"""WHERE flow IN (
        SELECT id FROM flows WHERE id IN ? AND ended IS NULL AND NOT EXISTS (
            SELECT 1 FROM runs step
            WHERE root = flows.job AND step.ended IS NULL AND wait_reason < {WaitReason.GATE}
            AND flow + 0 = flows.id))"""
    return db.find(Run, clause, list(flow_ids)) if flow_ids else []


def end_flows(db: Session, rows: list[tuple[int, int, str, float]]) -> None:
    """Each row has a flow's id, its first job, its state and its end."""
    clause = "ON CONFLICT (id) DO UPDATE SET state = excluded.state, ended = excluded.ended"
    db.insert("flows", FLOW_COLUMNS, rows, clause)


def reopen_flows(db: Session, flow_ids: list[int]) -> list[tuple[str, float]]:
    """Mark the ended ones of these flows as running. Returns the state and end that each had."""
    ended = "WHERE id IN ? AND ended IS NOT NULL"
    before = db.query(f"SELECT state, ended FROM flows {ended}", flow_ids)
    db.change(f"UPDATE flows SET state = 'running', ended = NULL {ended}", flow_ids)
    return before


def set_flows_paused(db: Session, flow_ids: list[int], is_paused: bool) -> None:
    if flow_ids:
        state = "paused" if is_paused else "running"
        db.change("UPDATE flows SET state = ? WHERE id IN ?", state, flow_ids)


def delete_flows(db: Session, flow_ids: list[int]) -> None:
    db.change("DELETE FROM flows WHERE id IN ?", flow_ids)
