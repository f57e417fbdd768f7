"""The SQL of the routes for runs and groups, of deleting, and of safe repeats."""

from collections import Counter
from typing import NamedTuple

from minutely.http.rows import StoredResponse
from minutely.store.rows import Job, Process, Run, State
from minutely.store.session import Session

# A run that has ended keeps the project that it was counted under. Any other has its job's.
PROJECT = "COALESCE(project, (SELECT project FROM jobs WHERE jobs.id = runs.job), '')"

# The lowest id of the runs that had not ended by some time. It spares a search all older runs.
# `id + 0` makes the planner use the index of `ended`, and not walk through the ids.
FIRST_NOT_ENDED = """
    SELECT MIN(id) FROM (
        SELECT MIN(id + 0) AS id FROM runs WHERE ended >= ?
        UNION ALL
        SELECT MIN(id + 0) FROM runs WHERE ended IS NULL
    ) AS firsts"""

IS_RUN_OF_APP = "(SELECT made_by_app FROM jobs WHERE jobs.id = runs.job) = 1"
ENDED_BEFORE_RUN = "(ended, id) < (SELECT ended, id FROM runs WHERE id = ?)"


class RunSearch(NamedTuple):
    """Which runs to list. None leaves a filter out."""

    job: int | None
    state: State | None
    flow: int | None
    date: str | None
    group: str | None
    node: str | None
    project: str | None
    has_no_project: bool | None
    before_run: int | None
    ended_since: float | None
    ended_until: float | None
    active_from: float | None
    active_to: float | None
    limit: int
    only_made_by_app: bool = False


def find_runs(db: Session, wanted: RunSearch) -> list[Run]:
    """Newest first. A search by the end time is also ordered by the end time."""
    if wanted.ended_since is None and wanted.ended_until is None:
        order = "id DESC"
        is_on_later_page = "id < ?"
    else:
        order = "ended DESC, id DESC"
        is_on_later_page = ENDED_BEFORE_RUN
    # A job or a flow has far fewer runs than a state. `|| ''` keeps the planner off the index
    # of the state.
    has_state = "state || '' = ?" if wanted.job or wanted.flow else "state = ?"
    filters = {
        "job = ?": wanted.job,
        has_state: wanted.state,
        "flow = ?": wanted.flow,
        "date = ?": wanted.date,
        "group_name = ?": wanted.group,
        f"{PROJECT} = ?": wanted.project,
        f"({PROJECT} = '') = ?": wanted.has_no_project,
        "owner IN ?": _process_ids(db, wanted.node) if wanted.node else None,
        is_on_later_page: wanted.before_run,
        "ended >= ?": wanted.ended_since,
        "ended < ?": wanted.ended_until,
        "COALESCE(ended, 1e12) >= ?": wanted.active_from,
        f"id >= ({FIRST_NOT_ENDED})": wanted.active_from,
        "COALESCE(first_started, ended) < ?": wanted.active_to,
    }
    among = IS_RUN_OF_APP if wanted.only_made_by_app else "TRUE"
    return db.search(Run, filters, order, wanted.limit, among=among)


def _process_ids(db: Session, node: str) -> list[str]:
    return [process.id for process in db.find(Process) if process.name == node]


def count_runs_in_groups(db: Session) -> Counter[tuple[str, str]]:
    """How many runs are queued and how many are running, by group and state."""
    rows = db.query(
        """SELECT group_name, state, COUNT(*) FROM runs
        WHERE state IN ('queued', 'running') AND group_name IS NOT NULL
        GROUP BY group_name, state"""
    )
    return Counter({(group, state): count for group, state, count in rows})


def count_jobs_in_groups(db: Session) -> Counter[str]:
    select = """SELECT group_name, COUNT(*) FROM jobs
        WHERE group_name IS NOT NULL GROUP BY group_name"""
    return Counter(dict(db.query(select)))


def delete_group_limit(db: Session, name: str) -> None:
    db.change("DELETE FROM group_limits WHERE id = ?", name)


# Deleting


def jobs_of_project(
    db: Session, project: str, only_made_by_app: bool, with_deleted: bool
) -> list[Job]:
    """The jobs that are deleted have another index than those that are not."""
    jobs = db.find(Job, "WHERE project = ? AND deleted IS NULL ORDER BY id", project)
    if with_deleted:
        jobs += db.find(Job, "WHERE project = ? AND deleted IS NOT NULL ORDER BY id", project)
    return [job for job in jobs if job.made_by_app or not only_made_by_app]


def unended_runs_of(db: Session, job_ids: list[int]) -> list[Run]:
    """The unended runs of these jobs, and of the flows that these jobs began."""
    conditions = ["root IN ? AND ended IS NULL", "job IN ? AND ended IS NULL AND job <> root"]
    return db.find_any(Run, conditions, job_ids, job_ids) if job_ids else []


def runs_beside_steps_of(db: Session, job_ids: list[int]) -> list[Run]:
    """All the runs of the flows that other jobs began, and in which these jobs are steps."""
    clause = "WHERE flow IN (SELECT flow FROM runs WHERE job IN ? AND NOT (root IN ?))"
    return db.find(Run, clause, job_ids, job_ids) if job_ids else []


# Safe repeats


def link_response(db: Session, response_id: str, job_ids: list[int]) -> None:
    db.insert("response_jobs", ("response", "job"), [(response_id, id) for id in job_ids])


def responses_about(db: Session, job_ids: list[int]) -> list[StoredResponse]:
    clause = "WHERE id IN (SELECT response FROM response_jobs WHERE job IN ?)"
    return db.find(StoredResponse, clause, job_ids)


def expired_responses(db: Session, limit: int) -> list[StoredResponse]:
    return db.find(StoredResponse, "WHERE expires <= ? ORDER BY expires LIMIT ?", db.now, limit)


def delete_responses(db: Session, ids: list[str]) -> None:
    db.change("DELETE FROM responses WHERE id IN ?", ids)
    db.change("DELETE FROM response_jobs WHERE response IN ?", ids)
