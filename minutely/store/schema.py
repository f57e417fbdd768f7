"""The tables, as the steps that made them. A new database takes the same steps as an old one."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from minutely.errors import Refusal
from minutely.schedule import rules
from minutely.store.database import Store
from minutely.store.rows import FORMAT, Cause, Job, Meta, Run, Variable
from minutely.store.session import Session, check_format

FORMAT_1 = """
CREATE TABLE meta (id {id}, format BIGINT, doc TEXT);
CREATE TABLE jobs (id {id}, name TEXT, project TEXT, source TEXT, next FLOAT, last_due BIGINT, priority BIGINT,
    deleted FLOAT, flows_kept BIGINT, mean_seconds FLOAT, succeeded_at FLOAT, at_boot BIGINT, words TEXT, doc TEXT);
CREATE UNIQUE INDEX jobs_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX jobs_next ON jobs (next, priority DESC, id) WHERE next IS NOT NULL;
CREATE TABLE edges (parent BIGINT, child BIGINT, is_gate BIGINT, PRIMARY KEY (parent, child));
CREATE INDEX edges_child ON edges (child);
CREATE TABLE runs (id {id}, job BIGINT, flow BIGINT, root BIGINT, state TEXT, hold BIGINT, turn FLOAT,
    lane TEXT, group_name TEXT, owner TEXT, stop TEXT, ended FLOAT, doc TEXT);
CREATE INDEX runs_job ON runs (job, id);
CREATE INDEX runs_flow ON runs (flow, job);
CREATE INDEX runs_state ON runs (state, id);
CREATE INDEX runs_timer ON runs (state, turn) WHERE state = 'waiting' AND turn IS NOT NULL;
CREATE INDEX runs_queue ON runs (lane, turn, id) WHERE lane IS NOT NULL;
CREATE INDEX runs_active ON runs (root, hold, id) WHERE ended IS NULL;
CREATE INDEX runs_owner ON runs (owner, group_name) WHERE owner IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended) WHERE ended IS NOT NULL;
CREATE TABLE outputs (id TEXT PRIMARY KEY, run BIGINT, doc TEXT);
CREATE INDEX outputs_run ON outputs (run);
CREATE TABLE alerts (id {id}, url TEXT, turn FLOAT, doc TEXT);
CREATE INDEX alerts_url ON alerts (url, id);
CREATE INDEX alerts_turn ON alerts (turn);
CREATE TABLE group_limits (id TEXT PRIMARY KEY, doc TEXT);
CREATE TABLE servers (id TEXT PRIMARY KEY, doc TEXT);
CREATE TABLE nodes (id TEXT PRIMARY KEY, seen FLOAT, doc TEXT);
CREATE TABLE tallies (slot BIGINT, kind TEXT, label TEXT, count FLOAT, PRIMARY KEY (slot, kind, label));
INSERT INTO meta VALUES (1, 1, '{{}}')
"""
FORMAT_2 = """
ALTER TABLE jobs ADD failing BIGINT;
ALTER TABLE jobs ADD paused BIGINT;
ALTER TABLE jobs ADD is_once BIGINT;
ALTER TABLE jobs ADD expires FLOAT;
CREATE INDEX jobs_source ON jobs (source) WHERE source IS NOT NULL;
CREATE INDEX jobs_at_boot ON jobs (at_boot) WHERE at_boot = 1;
CREATE INDEX jobs_repeating ON jobs (id) WHERE is_once = 0;
CREATE INDEX jobs_expires ON jobs (expires) WHERE expires IS NOT NULL;
ALTER TABLE edges RENAME is_gate TO kind;
ALTER TABLE runs ADD began FLOAT;
ALTER TABLE runs ADD project TEXT;
CREATE INDEX runs_steps ON runs (job) WHERE ended IS NULL AND job <> root;
ALTER TABLE outputs ADD weight BIGINT;
DROP INDEX alerts_url;
CREATE TABLE variables (id {id}, flow BIGINT, weight BIGINT, doc TEXT);
CREATE INDEX variables_flow ON variables (flow);
CREATE TABLE sources (id TEXT PRIMARY KEY, doc TEXT);
CREATE TABLE flows (id {id}, job BIGINT, state TEXT, ended FLOAT);
CREATE INDEX flows_job ON flows (job, id);
CREATE INDEX flows_state ON flows (state, id);
INSERT INTO flows SELECT flow, MIN(root), CASE
        WHEN COUNT(ended) < COUNT(*) THEN 'running'
        WHEN COUNT(*) FILTER (WHERE state IN ('failed', 'timed_out', 'lost')) > 0 THEN 'failed'
        WHEN COUNT(*) FILTER (WHERE state = 'cancelled') > 0 THEN 'cancelled'
        WHEN COUNT(*) FILTER (WHERE state = 'succeeded') > 0 THEN 'succeeded' ELSE 'skipped' END,
    CASE WHEN COUNT(ended) = COUNT(*) THEN MAX(ended) END
    FROM runs WHERE root IN (SELECT parent FROM edges WHERE kind = 0) GROUP BY flow
"""
# Indexes change no row, so they need no new format. With these, counting need not read every job.
INDEXES = """
CREATE INDEX jobs_project ON jobs (project) WHERE project IS NOT NULL AND deleted IS NULL;
CREATE INDEX jobs_notable ON jobs (id) WHERE failing = 1 OR paused = 1 OR deleted IS NOT NULL
"""
CAUSE_OF_HOLD: dict[int, Cause] = {1: "parents", 2: "retry", 3: "pause", 4: "gate", 5: "turn"}


def prepare(store: Store, is_in_use: Callable[[Session], bool]) -> None:
    """Create the tables, or bring them up to date: all or nothing."""
    with store.read() as db:
        is_empty = db.connection.begin_setup()
        db.now = store.opened = store.clock()
        if is_empty:
            _run_script(db, FORMAT_1)
        check_format(found := db.value("SELECT format FROM meta"))
        if found < FORMAT:
            if is_in_use(db):
                raise Refusal(
                    "an older minutely is using the database; stop it, and then start this one"
                )
            _run_script(db, FORMAT_2)
            _convert_to_format_2(db)
            db.change("UPDATE meta SET format = ?", FORMAT)
        if "indexes" not in db.meta.counters:
            _run_script(db, INDEXES)
            db.next_number("indexes")
        db.commit()


def _run_script(db: Session, script: str) -> None:
    for statement in script.format(id=db.store.id_column).split(";"):
        db.change(statement)


def _convert_to_format_2(db: Session) -> None:
    old = msgspec.json.decode(db.value("SELECT doc FROM meta"))
    db.save(meta := Meta(1, secrets.token_hex(8), 0, old.get("counters", {}), old.get("token")))
    meta.counters["pruned"] = meta.counters.get("run", 0) - db.value("SELECT COUNT(*) FROM runs")
    meta.counters["bytes"] = int(db.value("SELECT COALESCE(SUM(LENGTH(doc)), 0) FROM outputs"))
    for batch, document in _documents(db, "jobs", "TRUE"):
        batch.save(_convert_job(batch, msgspec.convert(document, Job)))
    changed = """ended IS NULL OR doc LIKE '%"inherited":%' OR doc LIKE '%"sets":%' OR doc LIKE '%"is_blocked":%'"""
    variables: dict[tuple[int, str, int], int] = {}
    for batch, document in _documents(db, "runs", changed + """ OR doc LIKE '%"attempts":%'"""):
        for field in ("inherited", "sets"):
            for name, (value, stamp) in document.setdefault(field, {}).items():
                if (key := (document["flow"], name, stamp)) not in variables:
                    variables[key] = stamp or -1 - len(
                        variables
                    )  # An event's were all 0, and so set first.
                    batch.save(Variable(variables[key], document["flow"], value, weight=0))
                document[field][name] = variables[key]
        batch.save(_convert_run(document))


def _convert_job(db: Session, job: Job) -> Job:
    job.revision, job.created = secrets.token_hex(6), db.now
    job.is_follower = bool(job.spec.after)
    job.expires = job.deleted and job.deleted + 7 * 86400
    results = [state for state in job.recent if state not in ("skipped", "cancelled")]
    job.failing = int(bool(results) and results[-1] != "succeeded")
    if "/" in (job.spec.cron or ""):
        with suppress(Refusal):
            job.description = rules.describe(job.spec.schedule)
    return job


def _convert_run(document: dict[str, Any]) -> Run:
    run = msgspec.convert(document, Run)
    run.cause = "blocked" if document.get("is_blocked") else CAUSE_OF_HOLD.get(run.hold)
    run.began = run.attempts[0].started if run.attempts else run.started
    run.mark = run.mark and f"none.none.{run.id}"  # No keeper knows it.
    if run.stop:
        run.stop, run.reason = "request", run.stop
    return run


def _documents(db: Session, table: str, condition: str) -> Iterator[tuple[Session, dict[str, Any]]]:
    """Each with a session to save it in, which lasts for one batch, so that memory stays flat."""
    last = 0
    while rows := db.query(
        f"SELECT id, doc FROM {table} WHERE id > ? AND ({condition}) ORDER BY id LIMIT 1000", last
    ):
        batch, last = Session(db.store, db.connection), rows[-1][0]
        for _, document in rows:
            yield batch, msgspec.json.decode(document)
        batch.flush()
