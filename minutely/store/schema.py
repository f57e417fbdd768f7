"""The tables, as the steps that made them. A new database takes the same steps as an old one."""

from collections.abc import Callable

from minutely.errors import Refusal
from minutely.store.database import Store
from minutely.store.rows import FORMAT
from minutely.store.session import Session, check_format

FORMAT_1 = """
CREATE TABLE meta (id {id}, format BIGINT, doc TEXT);
CREATE TABLE jobs (id {id}, name TEXT, project TEXT, source TEXT, next FLOAT, last_due BIGINT,
    priority BIGINT,
    deleted FLOAT, flows_kept BIGINT, mean_seconds FLOAT, succeeded_at FLOAT, at_boot BIGINT,
    words TEXT, doc TEXT);
CREATE UNIQUE INDEX jobs_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX jobs_next ON jobs (next, priority DESC, id) WHERE next IS NOT NULL;
CREATE TABLE edges (parent BIGINT, child BIGINT, is_gate BIGINT, PRIMARY KEY (parent, child));
CREATE INDEX edges_child ON edges (child);
CREATE TABLE runs (id {id}, job BIGINT, flow BIGINT, root BIGINT, state TEXT, hold BIGINT,
    turn FLOAT,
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
CREATE TABLE tallies (slot BIGINT, kind TEXT, label TEXT, count FLOAT, PRIMARY KEY (slot, kind,
    label));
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
        WHEN COUNT(*) FILTER (WHERE state = 'succeeded') > 0 THEN 'succeeded'
        ELSE 'skipped' END,
    CASE WHEN COUNT(ended) = COUNT(*) THEN MAX(ended) END
    FROM runs WHERE root IN (SELECT parent FROM edges WHERE kind = 0) GROUP BY flow
"""
# Some databases of format 2 have these already. With them, counting need not read every job.
INDEXES = """
CREATE INDEX jobs_project ON jobs (project) WHERE project IS NOT NULL AND deleted IS NULL;
CREATE INDEX jobs_notable ON jobs (id) WHERE failing = 1 OR paused = 1 OR deleted IS NOT NULL
"""
FORMAT_3 = """
ALTER TABLE nodes RENAME TO processes;
ALTER TABLE servers RENAME TO nodes;
ALTER TABLE jobs RENAME words TO search_text;
ALTER TABLE runs RENAME hold TO wait_reason;
ALTER TABLE runs RENAME turn TO queue_rank;
ALTER TABLE runs RENAME lane TO queue_key;
ALTER TABLE runs RENAME began TO first_started;
ALTER TABLE runs ADD wake_at FLOAT;
DROP INDEX runs_timer;
CREATE INDEX runs_timer ON runs (wake_at) WHERE wake_at IS NOT NULL;
ALTER TABLE outputs RENAME weight TO stored_bytes;
CREATE TABLE output_chunks (run BIGINT, attempt BIGINT, start BIGINT, size BIGINT,
    stored_bytes BIGINT, data BYTEA, PRIMARY KEY (run, attempt, start));
CREATE TABLE output_backlogs (attempt_id TEXT PRIMARY KEY, run BIGINT, attempt BIGINT,
    instance_id TEXT, size BIGINT);
CREATE TABLE output_totals (job {id}, stored_bytes BIGINT);
INSERT INTO output_totals SELECT job, SUM(COALESCE(stored_bytes, LENGTH(outputs.doc)))
    FROM outputs JOIN runs ON runs.id = run GROUP BY job;
ALTER TABLE variables RENAME weight TO stored_bytes;
ALTER TABLE alerts RENAME turn TO next_try_at;
ALTER TABLE alerts ADD subject TEXT;
ALTER TABLE alerts ADD tries BIGINT;
ALTER TABLE runs ADD is_call BIGINT;
ALTER TABLE jobs ADD is_call BIGINT;
ALTER TABLE jobs ADD group_name TEXT;
CREATE INDEX jobs_group ON jobs (group_name) WHERE group_name IS NOT NULL;
ALTER TABLE jobs ADD made_by_app BIGINT;
CREATE INDEX jobs_made_by_app ON jobs (id) WHERE made_by_app = 1;
ALTER TABLE runs ADD due FLOAT;
CREATE INDEX runs_due ON runs (job, due);
CREATE TABLE changes (id {id}, job BIGINT, kind BIGINT, run BIGINT, time FLOAT,
    deleted_name TEXT, deleted_project TEXT, made_by_app BIGINT, doc TEXT);
CREATE INDEX changes_project ON changes (deleted_project) WHERE deleted_project IS NOT NULL;
CREATE INDEX changes_job ON changes (job, kind, id);
CREATE INDEX changes_deleted ON changes (deleted_name) WHERE deleted_name IS NOT NULL;
CREATE TABLE downtimes (id {id}, until FLOAT, doc TEXT);
ALTER TABLE runs ADD skip_at FLOAT;
CREATE INDEX runs_skip ON runs (skip_at) WHERE skip_at IS NOT NULL;
CREATE INDEX jobs_longest_once ON jobs (mean_seconds)
    WHERE is_once = 1 AND mean_seconds IS NOT NULL;
CREATE TABLE deadlines (id TEXT PRIMARY KEY, job BIGINT, flow BIGINT, alert_at FLOAT, doc TEXT);
CREATE INDEX deadlines_timer ON deadlines (alert_at) WHERE alert_at IS NOT NULL;
CREATE INDEX deadlines_job ON deadlines (job, alert_at);
CREATE TABLE join_watches (id {id}, doc TEXT);
CREATE TABLE responses (id TEXT PRIMARY KEY, expires FLOAT, doc TEXT);
CREATE INDEX responses_expires ON responses (expires);
CREATE TABLE response_jobs (response TEXT, job BIGINT, PRIMARY KEY (response, job));
CREATE INDEX response_jobs_job ON response_jobs (job);
CREATE TABLE alert_states (id {id}, doc TEXT)
"""


def prepare(store: Store, is_in_use: Callable[[Session], bool]) -> None:
    """Create the tables, or bring them up to date: all or nothing."""
    with store.read() as db:
        is_empty = db.connection.begin_setup()
        db.now = store.opened = store.clock()
        if is_empty:
            run_script(db, FORMAT_1)
        found = db.value("SELECT format FROM meta")
        check_format(found)
        if found < FORMAT:
            if is_in_use(db):
                raise Refusal(
                    "an older minutely is using the database; stop it, and then start this one"
                )
            _upgrade(db, found)
        db.commit()


def run_script(db: Session, script: str) -> None:
    for statement in script.format(id=db.store.id_column).split(";"):
        db.change(statement)


def _upgrade(db: Session, found: int) -> None:
    """Change the tables, then the documents, and last the columns that repeat the documents."""
    from minutely.store import migrations  # A daemon needs these once, so most never load them.

    if found == 1:
        run_script(db, FORMAT_2)
    if found == 1 or "indexes" not in db.meta.counters:
        run_script(db, INDEXES)
    run_script(db, FORMAT_3)
    if found == 1:
        migrations.convert_to_format_2(db)
    migrations.convert_to_format_3(db)
    migrations.refresh_columns(db)
    db.change("UPDATE meta SET format = ?", FORMAT)
