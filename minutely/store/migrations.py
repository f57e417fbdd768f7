"""How the stored documents change from each format to the next. schema.py has the tables."""

import secrets
from contextlib import suppress

import msgspec

from minutely.errors import Refusal
from minutely.schedule import rules
from minutely.store import documents, periods_migration
from minutely.store.documents import Document
from minutely.store.rows import Job, Meta, Run, Variable
from minutely.store.session import Session, as_json

CAUSE_OF_WAIT_REASON = {1: "parents", 2: "retry", 3: "pause", 4: "gate", 5: "turn"}
RUNS_THAT_FORMAT_2_CHANGES = """ended IS NULL OR doc LIKE '%"inherited":%' OR doc LIKE '%"sets":%'
    OR doc LIKE '%"is_blocked":%' OR doc LIKE '%"attempts":%'"""


def convert_to_format_2(db: Session) -> None:
    """Jobs gain a revision, runs gain a cause, and variables get rows of their own."""
    old = msgspec.json.decode(db.value("SELECT doc FROM meta"))
    counters = old.get("counters", {})
    counters["pruned"] = counters.get("run", 0) - db.value("SELECT COUNT(*) FROM runs")
    counters["bytes"] = int(db.value("SELECT COALESCE(SUM(LENGTH(doc)), 0) FROM outputs"))
    db.save(Meta(1, secrets.token_hex(8), 0, counters, old.get("token")))

    for batch, job in documents.each(db, "jobs", "TRUE"):
        _convert_job_to_format_2(job, db.now)
        documents.rewrite(batch, "jobs", job)

    variable_ids: dict[tuple[int, str, int], int] = {}
    for batch, run in documents.each(db, "runs", RUNS_THAT_FORMAT_2_CHANGES):
        _move_variables_to_rows(batch, run, variable_ids)
        _convert_run_to_format_2(run)
        documents.rewrite(batch, "runs", run)


def convert_to_format_3(db: Session) -> None:
    """Alerts keep their own state, a wait has its own time, and joins gain a period."""
    has_alerted = """doc LIKE '%"troubles":%' OR doc LIKE '%"alerted":%'"""
    for batch, job in documents.each(db, "jobs", has_alerted):
        state: Document = {key: job[key] for key in ("id", "troubles", "alerted") if key in job}
        state["troubled_firing"] = state.get("troubles", {}).pop("firing", 0)
        batch.insert("alert_states", ("id", "doc"), [(job["id"], as_json(state))])

    for batch, run in documents.each(db, "runs", "state = 'waiting' AND queue_rank IS NOT NULL"):
        run["wake_at"] = run.pop("turn")
        documents.rewrite(batch, "runs", run)

    for batch, alert in documents.each(db, "alerts", "TRUE"):
        alert["subject"] = _subject_of(alert["body"])
        documents.rewrite(batch, "alerts", alert)
        update = "UPDATE alerts SET subject = ?, tries = ? WHERE id = ?"
        batch.change(update, alert["subject"], alert.get("tries", 0), alert["id"])

    # The words for a schedule have changed, but not those for a one-off job.
    for batch, job in documents.each(db, "jobs", "is_once = 0 OR is_once IS NULL"):
        if _describe_again(job):
            documents.rewrite(batch, "jobs", job)

    periods_migration.convert(db)


def refresh_columns(db: Session) -> None:
    """Fill in the columns that the old format lacked."""
    documents.refresh_columns(db, Job)
    documents.refresh_columns(db, Run)


def _convert_job_to_format_2(job: Document, now: float) -> None:
    job["revision"] = secrets.token_hex(6)
    job["created"] = now
    job["is_follower"] = bool(job["spec"].get("after"))
    if job.get("deleted"):
        job["expires"] = job["deleted"] + 7 * 86400
    results = [state for state in job.get("recent", []) if state not in ("skipped", "cancelled")]
    job["failing"] = int(bool(results) and results[-1] != "succeeded")


def _describe_again(job: Document) -> bool:
    """Give the job today's words for its schedule. True if they differ from the stored ones."""
    spec = job["spec"]
    before = job.get("description")
    if spec.get("cron"):
        with suppress(Refusal):
            job["description"] = rules.describe(rules.parse(spec["cron"], spec["timezone"]))
    return job.get("description") != before


def _subject_of(alert_body: Document) -> str:
    if alert_body.get("job"):
        return f"job {alert_body['job']}"
    if alert_body["text"].startswith("node "):
        return f"node {alert_body.get('node')}"
    return "source"


def _move_variables_to_rows(
    db: Session, run: Document, ids: dict[tuple[int, str, int], int]
) -> None:
    """Format 1 kept each value in every run, with a number that told which was set later."""
    for field in ("inherited", "sets"):
        for name, (value, number) in run.get(field, {}).items():
            key = (run["flow"], name, number)
            if key not in ids:
                # The variables of an event all had the number 0, and so count as set first.
                ids[key] = number or -1 - len(ids)
                db.save(Variable(ids[key], run["flow"], value, stored_bytes=0))
            run[field][name] = ids[key]


def _convert_run_to_format_2(run: Document) -> None:
    is_blocked = run.get("is_blocked")
    run["cause"] = "blocked" if is_blocked else CAUSE_OF_WAIT_REASON.get(run.get("hold", 0))
    first_attempt = run["attempts"][0] if run.get("attempts") else run
    run["began"] = first_attempt.get("started")
    if run.get("mark"):
        run["mark"] = f"none.none.{run['id']}"  # No keeper knows this attempt.
    if run.get("stop"):
        run["reason"] = run["stop"]
        run["stop"] = "request"
