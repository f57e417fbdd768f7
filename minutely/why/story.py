"""An explanation while it is being written: its sentences, what they name, and the next step."""

from typing import Any, Literal

from msgspec import Struct

from minutely.schedule.times import iso
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.why import words
from minutely.why.eras import Stretch
from minutely.why.rows import Change

MAX_RUNS_NAMED = 5


class Link(Struct, frozen=True):
    """A run, a job or a flow that the text names, and the words by which it does."""

    kind: Literal["run", "job", "flow"]
    id: int
    text: str


class Remedy(Struct):
    """The next step, as a call of the API and as a command."""

    label: str
    method: str
    path: str
    body: dict[str, Any]
    command: str


class Story:
    def __init__(self, db: Session, subject: Job) -> None:
        self.db = db
        self.subject = subject  # This is the job that was asked about.
        self.links: list[Link] = []
        self.remedy: Remedy | None = None
        self._sentences: list[str] = []

    @property
    def text(self) -> str:
        next_step = [f"{self.remedy.label}."] if self.remedy else []
        return " ".join(self._sentences + next_step)

    def say(self, sentence: str) -> None:
        """A job's name and a user's text keep their case, so the caller writes any capital."""
        self._sentences.append(sentence)

    def job(self, job: Job) -> str:
        return self._link("job", job.id, job.title)

    def run(self, run_id: int) -> str:
        return self._link("run", run_id, f"run {run_id}")

    def flow(self, flow_id: int) -> str:
        return self._link("flow", flow_id, f"flow {flow_id}")

    def run_of_job(self, run: Run) -> str:
        return f"{self.run(run.id)} of {self.job(self.db.job_of(run))}"

    def runs(self, run_ids: list[int]) -> str:
        """As in "run 3 of load, run 4 of report and 7 more"."""
        shown = self.db.get_many(Run, run_ids[:MAX_RUNS_NAMED])
        names = ", ".join(self.run_of_job(run) for run in shown.values())
        others = len(run_ids) - MAX_RUNS_NAMED
        return f"{names} and {others} more" if others > 0 else names

    def tell_stretch(
        self, stretch: Stretch, began: str, ended: str, zone: str, who: str = "It"
    ) -> None:
        """As in "It was paused at ... by ..., and resumed at ... by ..."."""
        parts = []
        if stretch.began_with:
            verb = f"created {began}" if stretch.began_with.action == "created" else began
            parts.append(f"{verb} {when_and_who(stretch.began_with, zone)}")
        if stretch.ended_with:
            parts.append(f"{ended} {when_and_who(stretch.ended_with, zone)}")
        if parts:
            self.say(f"{who} was {', and '.join(parts)}.")

    def advise_retry(self, run: Run) -> None:
        label = f"Retry {self.run(run.id)}"
        self.remedy = Remedy(label, "POST", f"/runs/{run.id}/retry", {}, f"minutely retry {run.id}")

    def advise_resuming_job(self, job: Job) -> None:
        label = f"Resume {self.job(job)}"
        command = f"minutely resume {job.id}"
        self.remedy = Remedy(label, "PATCH", f"/jobs/{job.id}", {"paused": False}, command)

    def advise_resuming_flow(self, flow_id: int) -> None:
        label = f"Resume {self.flow(flow_id)}"
        command = f"minutely flow resume {flow_id}"
        self.remedy = Remedy(label, "POST", f"/flows/{flow_id}/resume", {}, command)

    def advise_running(self, job: Job, due: float) -> None:
        label = f"Run {self.job(job)} for {words.of_time(due, job.zone)}"
        time = iso(due, job.zone)
        command = f"minutely run {job.id} --due {time}"
        self.remedy = Remedy(label, "POST", f"/jobs/{job.id}/run", {"due": time}, command)

    def _link(self, kind: Literal["run", "job", "flow"], id: int, text: str) -> str:
        link = Link(kind, id, text)
        if link not in self.links:
            self.links.append(link)
        return text


def when_and_who(change: Change, zone: str) -> str:
    return f"at {words.of_time(change.time, zone)} by {change.by}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
