"""Which news is worth an alert or a ping. Each is stored with the result that caused it, so none is lost."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from minutely.core.service import Service
from minutely.http import views
from minutely.monitor.receivers import Alert
from minutely.monitor.stats import name_of
from minutely.store import events
from minutely.store.events import JobEdit
from minutely.store.rows import Job, KeptOutput, Run
from minutely.store.session import Session
from minutely.store.spec import Secret

QUIET_SECONDS = 3600
MAX_ALERTS_BEFORE_RECOVERY = 6
OUTPUT_BYTES, OUTPUT_LINES = 1200, 20
CUT_OFF = {"crash": "lost", "lease": "lost", "shutdown": "shutdown"}
EVENT_OF_CAUSE = {"timeout": "timeout", "overlap": "skipped", "gate": "skipped", "missed": "missed"}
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
News = list[tuple[str, Run]]


class Alerts:
    def __init__(self, service: Service, wake_courier: Callable[[], None]) -> None:
        self.service, self.settings, self.wake_courier = service, service.settings, wake_courier

    def on_start(self, db: Session, runs: list[Run]) -> None:
        self._ping(db, [("start", run) for run in runs if not run.shard and not run.retried])

    def on_attempt_end(self, db: Session, attempts: list[Run]) -> None:
        """A run that was cut off is news even if it fails over."""
        cut_off = [(CUT_OFF[run.cause], run) for run in attempts if run.cause in CUT_OFF]
        ended = {
            id for id, run in db.get_many(Run, (run.id for _, run in cut_off)).items() if run.ended
        }
        self._alert(
            db,
            [
                (event, run)
                for event, run in cut_off
                if run.id in ended or db.job_of(run).spec.failover
            ],
        )

    def on_end(self, db: Session, runs: list[Run]) -> None:
        bad = [run for run in runs if run.ended and run.state != "succeeded"]
        news = [(_event_of(run), run) for run in bad]
        self._alert(db, [(event, run) for event, run in news if event])
        tried = [run for run in bad if run.first_started or run.state == "failed"]
        self._ping(
            db, [(str(run.exit_code) if run.cause == "exit" else "fail", run) for run in tried]
        )

    def on_success(self, db: Session, runs: list[Run]) -> None:
        self._alert(db, [("recovery", run) for run in runs if db.job_of(run).troubles])
        self._ping(db, [("0", run) for run in runs if not db.job_of(run).failing])

    def on_other_news(self, db: Session, news: list[events.Notice]) -> None:
        """About a node or a job file. Whoever announces it does so once."""
        for event, subject, text, is_over in news:
            node, page = (
                (subject, "nodes") if event == "node_down" else (self.settings.node, "jobs")
            )
            body = dict.fromkeys(("job", "name", "project", "run"))
            body |= {
                "event": "recovery" if is_over else event,
                "text": text,
                "output": "",
                "node": node,
            }
            self._store(db, self.settings.notify, body | self._link(page))

    def look_at_running(self) -> None:
        """For what cannot wait until a run ends, since it may never."""
        with self.service.store.read() as db:
            running = db.find(Run, "WHERE owner = ? AND state <> 'queued'", self.service.process.id)
            db.get_many(Job, (run.job for run in running))
            events = {
                run.id: event
                for run in running
                if self._receivers(db.job_of(run)) and (event := _worry(db, run))
            }
        if events:
            with self.service.store.write() as db:
                self._alert(
                    db,
                    [
                        (events[id], run)
                        for id, run in db.get_many(Run, events).items()
                        if run.owner
                    ],
                )

    def _alert(self, db: Session, news: News) -> None:
        db.get_many(Job, (run.job for _, run in news))
        news = [
            (event, run)
            for event, run in news
            if self._receivers(db.job_of(run)) and _is_news(db, event, run)
        ]
        runs = [run for _, run in news]
        for (event, run), view, output in zip(
            news, views.runs(db, runs), _last_lines(db, runs), strict=True
        ):
            job = db.job_of(run)
            told = f"{name_of(job)} {WORDS[event]} (run {run.id})"
            text = f"{told}: {run.reason}" if run.reason else told
            body = {
                "event": event,
                "text": text,
                "job": job.id,
                "name": job.spec.name,
                "project": job.project,
            }
            body |= {
                "run": msgspec.to_builtins(view),
                "output": output,
                "node": run.node or self.settings.node,
            }
            self._store(db, self._receivers(job), body | self._link(f"runs/{run.id}"))

    def _ping(self, db: Session, news: News) -> None:
        news = [(signal, run) for signal, run in news if db.job_of(run).spec.ping]
        for (signal, run), output in zip(
            news, _last_lines(db, [run for _, run in news]), strict=True
        ):
            body = {
                "event": "ping",
                "signal": signal,
                "job": run.job,
                "text": run.reason,
                "output": output,
            }
            # Behind any alert, so that many pings to a host that is down hold up none.
            self._store(db, [db.job_of(run).spec.ping or ""], body, next_try_at=db.now)

    def _store(
        self, db: Session, receivers: Sequence[Secret], body: dict[str, Any], next_try_at: float = 0
    ) -> None:
        for receiver in receivers:
            url = receiver if isinstance(receiver, str) else receiver.file
            db.save(
                Alert(
                    db.next_number("alert"),
                    url,
                    next_try_at,
                    db.now,
                    body,
                    is_file=not isinstance(receiver, str),
                )
            )
        if self.wake_courier not in db.after_commit:
            db.after_commit.append(self.wake_courier)

    def _receivers(self, job: Job) -> Sequence[Secret]:
        return self.settings.notify if job.spec.notify is None else job.spec.notify

    def _link(self, page: str) -> dict[str, Any]:
        return (
            {"url": f"{self.settings.public_url.rstrip('/')}/#/{page}"}
            if self.settings.public_url
            else {}
        )


def forget_quiet_hours(db: Session, edits: list[JobEdit]) -> None:
    """A new receiver has not heard of the trouble yet."""
    for job, before, _ in edits:
        if before and before.notify != job.spec.notify:
            job.troubles |= {event: 0 for event in job.troubles if event in WORDS}
            db.save(job)


def _event_of(run: Run) -> str | None:
    if run.state == "failed" or (run.cause == "replaced" and run.is_failure):
        return "failure"
    if run.cause == "replaced" and run.first_started and run.origin != "manual":
        return "timeout"  # Its period ran out. Without this, a job that always hangs would never say a word.
    return EVENT_OF_CAUSE.get(run.cause or "")


def _is_news(db: Session, event: str, run: Run) -> bool:
    job = db.job_of(run)
    lately = tuple(moment for moment in job.alerted if _is_lately(db, moment))
    troubled_firing = job.troubles.get("firing", 0)
    db.save(job)
    if event == "recovery":
        # No false all-clear: not from a run that was fired before the trouble, nor from a job that flaps.
        if (
            not job.troubles
            or run.flow < troubled_firing
            or len(lately) >= MAX_ALERTS_BEFORE_RECOVERY
        ):
            return False
        job.troubles = {}
    else:
        job.troubles["firing"] = max(troubled_firing, run.flow)
        if _is_lately(db, job.troubles.get(event, 0)):
            return False
        job.troubles[event] = db.now
    job.alerted = (*lately, db.now)
    return True


def _is_lately(db: Session, moment: float) -> bool:
    return (
        abs(db.now - moment) < QUIET_SECONDS
    )  # A moment may lie ahead, if the clock was set back.


def _worry(db: Session, run: Run) -> str | None:
    """A lost command may live on. A slow one takes twice the longest recent success, and a margin for a hiccup."""
    job = db.job_of(run)
    is_slow = job.successes >= 3 and db.now - (run.started or db.now) > 2 * job.peak_seconds + 10
    event = "lost" if run.state == "lost" else "slow" if is_slow else None
    return event if event and not _is_lately(db, job.troubles.get(event, 0)) else None


def _last_lines(db: Session, runs: list[Run]) -> list[str]:
    """Kept output is masked already."""
    ids = [run.id for run in runs if run.output_size]
    ends: dict[tuple[str, ...], bytes] = defaultdict(bytes)
    for piece in sorted(
        db.find(KeptOutput, "WHERE run IN ?", ids) if ids else [], key=lambda piece: piece.size
    ):
        attempt = tuple(piece.id.split(".")[:2])
        ends[attempt] = (ends[attempt] + piece.head + piece.tail)[-OUTPUT_BYTES:]
    texts = [ends[str(run.id), str(run.attempt)].decode(errors="replace") for run in runs]
    return ["".join(text.splitlines(keepends=True)[-OUTPUT_LINES:]) for text in texts]
