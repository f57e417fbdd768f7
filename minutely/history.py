"""Pruning, so that the disk use levels off. A flow goes whole, and only once it has ended."""

from minutely.rows import Job
from minutely.stats import ALL_TIME, SLOT_SECONDS
from minutely.store import Session

DELETED_JOB_SECONDS = 7 * 86400
TALLY_SECONDS = 3 * 86400
RUNS_PER_PASS = 2000


def prune(db: Session, flows_per_job: int) -> bool:
    """Prune a batch, small enough not to hold up a firing. True if there may be more."""
    db.query("DELETE FROM tallies WHERE slot > ? AND slot < ?", ALL_TIME, int((db.now - TALLY_SECONDS) // SLOT_SECONDS))
    long_ago, pruned = db.now - DELETED_JOB_SECONDS, 0
    for job in db.find(Job, "WHERE flows_kept > ? OR deleted < ?", flows_per_job, long_ago):
        is_gone = job.deleted is not None and job.deleted < long_ago
        pruned += _prune_job(db, job, job.flows_kept - (0 if is_gone else flows_per_job))
        if is_gone and not db.query("SELECT 1 FROM runs WHERE job = ? LIMIT 1", job.id):
            db.query("DELETE FROM jobs WHERE id = ?", job.id)
        if pruned >= RUNS_PER_PASS:
            return True
    return False


def _prune_job(db: Session, job: Job, excess: int) -> int:
    pruned = 0
    while excess > 0 and pruned < RUNS_PER_PASS:
        # A backlog that still waits is no history, and does not push out what is.
        active = {flow for (flow,) in db.query("SELECT flow FROM runs WHERE root = ? AND ended IS NULL", job.id)}
        oldest = "SELECT id FROM runs WHERE job = ? AND id = flow AND NOT id IN ? ORDER BY id LIMIT ?"
        count = min(excess - len(active), 100)
        if count <= 0 or not (flows := [id for (id,) in db.query(oldest, job.id, list(active), count)]):
            break
        ids = [id for (id,) in db.query("SELECT id FROM runs WHERE flow IN ?", flows)]
        db.query("DELETE FROM outputs WHERE run IN ?", ids)
        db.query("DELETE FROM runs WHERE id IN ?", ids)
        job.flows_kept -= len(flows)
        db.save(job)
        excess, pruned = excess - len(flows), pruned + len(ids)
    return pruned
