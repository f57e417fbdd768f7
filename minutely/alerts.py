"""Which news is worth an alert. An alert is stored with the result that caused it, so none is lost."""

from collections.abc import Sequence

import msgspec

from minutely import views
from minutely.rows import Alert, Job, Run
from minutely.store import Session

QUIET_SECONDS = 3600
MAX_ALERTS_BEFORE_RECOVERY = 6
WORDS = {
    "failure": "failed",
    "timeout": "timed out",
    "lost": "was lost",
    "shutdown": "was cut off",
    "skipped": "was skipped",
    "missed": "missed its time",
    "slow": "is taking far longer than usual",
    "recovery": "has recovered",
}


def slow_after_seconds(job: Job) -> float | None:
    """Twice the longest recent success, and a margin, so that a short job's hiccup is no news."""
    return 2 * job.peak_seconds + 10 if job.successes >= 3 else None


def post(db: Session, event: str, run: Run, default_receivers: Sequence[str]) -> None:
    job = db.job_of(run)
    receivers = default_receivers if job.spec.notify is None else job.spec.notify
    if not receivers or not _is_news(job, event, db.now):
        return
    db.save(job)
    text = f"{job.title} {WORDS[event]} (run {run.id})" + (f": {run.reason}" if run.reason else "")
    body = {"event": event, "text": text, "job": job.id, "name": job.spec.name, "project": job.project}
    for url in receivers:
        db.save(
            Alert(db.next_number("alert"), url, db.now, db.now, body | {"run": msgspec.to_builtins(views.run(run))})
        )


def _is_news(job: Job, event: str, now: float) -> bool:
    lately = tuple(moment for moment in job.alerted if now - moment < QUIET_SECONDS)
    if event == "recovery":
        # A job that flaps is left standing as failed: the last word must never be a false all-clear.
        if not job.troubles or len(lately) >= MAX_ALERTS_BEFORE_RECOVERY:
            return False
        job.troubles = {}
    elif event in job.troubles and now - job.troubles[event] < QUIET_SECONDS:
        return False
    else:
        job.troubles[event] = now
    job.alerted = (*lately, now)
    return True
