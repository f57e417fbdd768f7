"""All the SQL of alerts, statistics and metrics."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from minutely.monitor.rows import QUEUE_STATE_ID, Alert, AlertState, Deadline, JoinWatch
from minutely.store.rows import Edge, Job, Node, Run, Source, WaitReason
from minutely.store.session import Session

ALL_TIME = 0  # This slot of the tallies holds the totals.
TALLY_OF_PROJECT = f"slot > {ALL_TIME} AND kind <> 'flow' AND label = ?"
UNENDED_IN_FLOW = "SELECT 1 FROM runs WHERE runs.flow = deadlines.flow AND runs.ended IS NULL"

TallyKey = tuple[int, str, str]  # This is the slot, the kind and the label.


class DueAlerts(NamedTuple):
    """The alerts that one receiver could get now."""

    url: str
    oldest: int
    oldest_untried: int | None


def due_alerts(db: Session) -> list[DueAlerts]:
    """Only the first alert of each subject can be due. Receivers with new alerts come first."""
    rows = db.query(
        """SELECT url, MIN(id), MIN(id) FILTER (WHERE tries = 0) FROM alerts
        WHERE id IN (SELECT MIN(id) FROM alerts GROUP BY url, subject) AND next_try_at <= ?
        GROUP BY url ORDER BY MIN(next_try_at)""",
        db.now,
    )
    return [DueAlerts(*row) for row in rows]


def alerts_still_due(db: Session, ids: list[int]) -> list[Alert]:
    return db.find(Alert, "WHERE id IN ? AND next_try_at <= ?", ids, db.now)


def newest_alerts(db: Session, subjects: list[str]) -> dict[tuple[str, str], Alert]:
    """Find the newest alert of each of these subjects, by URL and subject."""
    if not subjects:
        return {}
    newest = "SELECT MAX(id) FROM alerts WHERE subject IN ? GROUP BY url, subject"
    found = db.find(Alert, f"WHERE id IN ({newest})", subjects)
    return {(alert.url, alert.subject): alert for alert in found}


def delete_alerts(db: Session, ids: list[int]) -> None:
    if ids:
        db.change("DELETE FROM alerts WHERE id IN ?", ids)


def delete_alerts_before(db: Session, alert: Alert) -> None:
    """Delete the older alerts of the same receiver and subject."""
    db.change(
        "DELETE FROM alerts WHERE url = ? AND subject = ? AND id < ?",
        alert.url,
        alert.subject,
        alert.id,
    )


def make_all_alerts_due(db: Session) -> None:
    db.change("UPDATE alerts SET next_try_at = 0")


def count_undelivered(db: Session) -> int:
    return int(db.value("SELECT COUNT(*) FROM alerts"))


def alert_states(db: Session, job_ids: Iterable[int]) -> dict[int, AlertState]:
    """A job that has never alerted has no row, and gets an empty state."""
    ids = list(job_ids)
    stored = db.get_many(AlertState, ids)
    return {id: stored.get(id) or AlertState(id) for id in ids}


def removed_jobs_with_state(db: Session) -> list[int]:
    """Find the jobs that are gone, and of which something is still stored here."""
    rows = db.query(
        """SELECT id FROM (SELECT id FROM alert_states UNION SELECT id FROM join_watches) AS kept
        WHERE id <> ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = kept.id)""",
        QUEUE_STATE_ID,
    )
    return [id for (id,) in rows]


def delete_state_of_jobs(db: Session, job_ids: list[int]) -> None:
    db.change("DELETE FROM alert_states WHERE id IN ?", job_ids)
    db.change("DELETE FROM join_watches WHERE id IN ?", job_ids)
    db.change("DELETE FROM deadlines WHERE job IN ?", job_ids)


def delete_alerts_about(db: Session, subjects: list[str]) -> None:
    db.change("DELETE FROM alerts WHERE subject IN ?", subjects)


def all_deadlines(db: Session) -> list[Deadline]:
    return db.find(Deadline)


def passed_deadlines(db: Session, limit: int) -> list[Deadline]:
    return db.find(Deadline, "WHERE alert_at <= ? ORDER BY alert_at LIMIT ?", db.now, limit)


def finished_deadlines(db: Session, ids: list[str]) -> list[Deadline]:
    """Of these rows, find those whose job has nothing left to wait for in their flow."""
    if not ids:
        return []
    is_watched = "deadlines.job IN (runs.job, runs.root)"
    clause = f"WHERE id IN ? AND NOT EXISTS ({UNENDED_IN_FLOW} AND {is_watched}) ORDER BY flow"
    return db.find(Deadline, clause, ids)


def abandoned_deadlines(db: Session) -> list[str]:
    """A step's row is left over if the step's flow has ended without ever opening."""
    rows = db.query(f"SELECT id FROM deadlines WHERE NOT EXISTS ({UNENDED_IN_FLOW})")
    return [id for (id,) in rows]


def jobs_past_their_deadline(db: Session, job_ids: list[int]) -> set[int]:
    if not job_ids:
        return set()
    has_passed = "(alert_at IS NULL OR alert_at <= ?)"
    rows = db.query(
        f"""SELECT id FROM jobs WHERE id IN ? AND EXISTS (SELECT 1 FROM deadlines
            WHERE deadlines.job = jobs.id AND {has_passed} AND EXISTS ({UNENDED_IN_FLOW}))""",
        job_ids,
        db.now,
    )
    return {id for (id,) in rows}


def delete_deadlines(db: Session, ids: list[str]) -> None:
    if ids:
        db.change("DELETE FROM deadlines WHERE id IN ?", ids)


def delete_pending_deadlines(db: Session, job_ids: list[int]) -> None:
    db.change("DELETE FROM deadlines WHERE job IN ? AND alert_at IS NOT NULL", job_ids)


def alerted_deadlines(db: Session, job_ids: list[int]) -> set[str]:
    rows = db.query("SELECT id FROM deadlines WHERE job IN ? AND alert_at IS NULL", job_ids)
    return {id for (id,) in rows}


def join_watches(db: Session) -> list[JoinWatch]:
    return db.find(JoinWatch)


def ids_of_joins(db: Session) -> list[int]:
    return [id for (id,) in db.query(f"SELECT DISTINCT child FROM edges WHERE kind = {Edge.JOIN}")]


def jobs_below(db: Session, job_ids: list[int]) -> set[int]:
    """Find the jobs that follow these, directly or not."""
    sql = """
        WITH RECURSIVE below(id) AS (
            SELECT child FROM edges WHERE parent IN ?
            UNION SELECT child FROM edges JOIN below ON parent = below.id)
        SELECT id FROM below"""
    return {id for (id,) in db.query(sql, job_ids)} if job_ids else set()


def a_parent_of(db: Session, job_id: int) -> Job:
    (parent,) = db.find(Job, "WHERE id = (SELECT MIN(parent) FROM edges WHERE child = ?)", job_id)
    return parent


def runs_of_flows(db: Session, flow_ids: list[int]) -> list[Run]:
    if not flow_ids:
        return []
    return sorted(db.find(Run, "WHERE flow IN ?", flow_ids), key=lambda run: run.id)


def unended_runs_of(db: Session, job_ids: list[int]) -> list[Run]:
    """Find the runs of these jobs' flows, and the runs that the jobs have as steps of others."""
    in_own_flows = db.find(Run, "WHERE root IN ? AND ended IS NULL", job_ids)
    return in_own_flows + db.find(Run, "WHERE job IN ? AND ended IS NULL AND job <> root", job_ids)


def runs_of_unopened_flows(db: Session) -> list[Run]:
    reasons = [WaitReason.GATE.value, WaitReason.TURN.value, WaitReason.JOIN.value]
    return db.find(Run, "WHERE state = 'waiting' AND wait_reason IN ?", reasons)


def started_runs_of(db: Session, process_id: str) -> list[Run]:
    return db.find(Run, "WHERE owner = ? AND state <> 'queued'", process_id)


def oldest_run_of_each_queue(db: Session) -> list[Run]:
    oldest = "SELECT MIN(id) FROM runs WHERE queue_key IS NOT NULL GROUP BY queue_key"
    return db.find(Run, f"WHERE id IN ({oldest})")


def oldest_queued_runs(db: Session, queue_keys: list[str], limit: int) -> list[Run]:
    # With `id + 0`, the database uses the index of the queue, and does not walk the history.
    oldest = "SELECT id FROM runs WHERE queue_key IN ? ORDER BY id + 0 LIMIT ?"
    return db.find(Run, f"WHERE id IN ({oldest})", queue_keys, limit)


def count_queued_runs(db: Session, queue_keys: list[str]) -> int:
    return int(db.value("SELECT COUNT(*) FROM runs WHERE queue_key IN ?", queue_keys))


def count_active_runs(db: Session) -> dict[str, int]:
    return {
        state: db.value("SELECT COUNT(*) FROM runs WHERE state = ?", state)
        for state in ("waiting", "queued", "running")
    }


def unfinished_runs(db: Session) -> list[Run]:
    return db.find(Run, "WHERE ended IS NULL")


def count_open_flows(db: Session) -> dict[str, int]:
    rows = db.query(
        "SELECT state, COUNT(*) FROM flows WHERE state IN ('running', 'paused') GROUP BY state"
    )
    return dict(rows)


def all_jobs(db: Session) -> list[Job]:
    return db.find(Job, "WHERE deleted IS NULL ORDER BY id")


def repeating_jobs(db: Session) -> list[Job]:
    return db.find(Job, "WHERE is_once = 0 AND deleted IS NULL")


def longest_jobs(db: Session, limit: int) -> list[Job]:
    """Each kind of job has an index, so a million one-off jobs that are pending are not read."""
    longest = "mean_seconds IS NOT NULL AND deleted IS NULL ORDER BY mean_seconds DESC LIMIT ?"
    found = db.find(Job, f"WHERE is_once = 0 AND {longest}", limit)
    found += db.find(Job, f"WHERE is_once = 1 AND {longest}", limit)
    found.sort(key=lambda job: job.mean_seconds or 0, reverse=True)
    return found[:limit]


def count_jobs_where(db: Session, condition: str) -> int:
    return int(db.value(f"SELECT COUNT(*) FROM jobs WHERE deleted IS NULL AND {condition}"))


def projects(db: Session) -> list[str]:
    rows = db.query(
        "SELECT DISTINCT project FROM jobs WHERE project IS NOT NULL AND deleted IS NULL"
    )
    return sorted(project for (project,) in rows)


def sources(db: Session) -> list[Source]:
    return db.find(Source, "ORDER BY id")


def nodes(db: Session) -> list[Node]:
    return db.find(Node, "ORDER BY id")


def add_to_tallies(db: Session, amounts: Mapping[TallyKey, float]) -> None:
    db.insert(
        "tallies",
        ("slot", "kind", "label", "count"),
        [(*key, amount) for key, amount in amounts.items()],
        "ON CONFLICT (slot, kind, label) DO UPDATE SET count = tallies.count + excluded.count",
    )


def sum_tallies(db: Session, first_slot: int, end_slot: int) -> list[tuple[str, str, Any]]:
    """Add up the slots from the first to before the end, by kind and label."""
    return db.query(
        """SELECT kind, label, SUM(count) FROM tallies WHERE slot >= ? AND slot < ?
        GROUP BY kind, label""",
        first_slot,
        end_slot,
    )


def tallies_of_project(db: Session, project: str) -> list[tuple[int, str, float]]:
    return db.query(f"SELECT slot, kind, count FROM tallies WHERE {TALLY_OF_PROJECT}", project)


def delete_tallies_of_project(db: Session, project: str) -> None:
    db.change(f"DELETE FROM tallies WHERE {TALLY_OF_PROJECT}", project)


def has_job_in_project(db: Session, project: str) -> bool:
    """A deleted job counts too, for as long as its runs are kept."""
    return bool(db.value("SELECT 1 FROM jobs WHERE project = ? LIMIT 1", project))


def delete_tallies_before(db: Session, slot: int) -> None:
    # db.change() would first write the session's saved rows, which may yet change again.
    db.connection.change("DELETE FROM tallies WHERE slot > ? AND slot < ?", [ALL_TIME, slot])


def delete_tallies_after(db: Session, slot: int) -> None:
    db.change("DELETE FROM tallies WHERE slot > ?", slot)
