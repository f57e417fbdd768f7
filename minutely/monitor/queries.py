"""All the SQL of alerts, statistics and metrics."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from minutely.monitor.rows import QUEUE_STATE_ID, Alert, AlertState
from minutely.store.rows import Job, KeptOutput, Node, Run, Source
from minutely.store.session import Session

ALL_TIME = 0  # This slot of the tallies holds the totals.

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


def orphaned_alert_states(db: Session) -> list[int]:
    """Find the states of the jobs that are gone."""
    rows = db.query(
        """SELECT id FROM alert_states
        WHERE id <> ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = alert_states.id)""",
        QUEUE_STATE_ID,
    )
    return [id for (id,) in rows]


def delete_alert_states(db: Session, ids: list[int]) -> None:
    db.change("DELETE FROM alert_states WHERE id IN ?", ids)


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


def kept_output(db: Session, run_ids: list[int]) -> list[KeptOutput]:
    if not run_ids:
        return []
    return db.find(KeptOutput, "WHERE run IN ?", run_ids)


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


def delete_tallies_before(db: Session, slot: int) -> None:
    # db.change() would first write the session's saved rows, which may yet change again.
    db.connection.change("DELETE FROM tallies WHERE slot > ? AND slot < ?", [ALL_TIME, slot])


def delete_tallies_after(db: Session, slot: int) -> None:
    db.change("DELETE FROM tallies WHERE slot > ?", slot)
