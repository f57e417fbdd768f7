"""Why a run is as it is, in words.

There is one function for each kind of cause. It is given the start of a sentence, such as "Run 7
of report". If the cause lies further up, it returns the run or the finding to go on with.
"""

import re
from collections.abc import Callable
from datetime import datetime

from minutely.core import firing, queue
from minutely.flows import branches, standing, steering
from minutely.flows.queries import runs_of_flows
from minutely.output.reading import StoredOutput
from minutely.store.rows import Cause, Job, Node, Run
from minutely.store.session import Session
from minutely.why import findings, gap_causes, queries, words
from minutely.why.findings import Finding
from minutely.why.rows import Action
from minutely.why.story import Story, capitalized, when_and_who

Further = Run | Finding | None
Teller = Callable[[Story, Run, str], Further]
END_OF_OUTPUT_BYTES = 4096
MAX_LINE_CHARACTERS = 200
RUN_IN_REASON = re.compile(r"\brun (\d+)")


def tell(story: Story, run: Run, subject: str) -> Further:
    if run.state == "queued":
        return _tell_queued(story, run, subject)
    if run.is_failure and run.cause != "replaced":
        return _tell_failed(story, run, subject)
    return TELLERS.get(run.cause, _tell_reason)(story, run, subject)


def cause_of(db: Session, run: Run) -> Cause | None:
    """What holds up a queued run changes all the time, so it is not stored."""
    if run.state != "queued":
        return run.cause
    cause, _ = queue.obstacles(db, [run])[run.id]
    return cause


def _time(run: Run, moment: float | None) -> str:
    return words.of_time(moment or 0, run.zone)


def _as_verb(run: Run) -> str:
    """As in "was skipped"."""
    if run.state in ("skipped", "cancelled", "lost"):
        return f"was {run.state}"
    return run.state.replace("_", " ") if run.ended else f"is {run.state}"


def _tell_reason(story: Story, run: Run, subject: str) -> Further:
    story.say(f"{subject} {_as_verb(run)}: {run.reason}.")
    return None


def _tell_without_cause(story: Story, run: Run, subject: str) -> Further:
    attempt = f" in attempt {run.attempt}" if run.attempt > 1 else ""
    if run.ended:
        story.say(f"{subject} succeeded{attempt} at {_time(run, run.ended)}.")
    else:
        story.say(f"{subject} has been running{attempt} since {_time(run, run.started)}.")
    if run.trigger == "catchup" or (run.first_started or 0) > run.due + 1:
        gap_causes.tell_downtime(story, run.due, run.zone)
    return None


# Failures.


def _tell_failed(story: Story, run: Run, subject: str) -> Further:
    when = f" at {_time(run, run.ended)}" if run.ended else ""
    attempts = f", after {run.attempt} attempts" if run.attempt > 1 else ""
    verb = "failed" if run.state == "timed_out" else _as_verb(run)
    story.say(f"{subject} {verb}{when}{attempts}: {run.reason}.")
    _tell_last_line(story, run, run.attempt)
    _advise_retry(story, run)
    return None


def _tell_retry(story: Story, run: Run, subject: str) -> Further:
    story.say(f"{subject} tries again at {_time(run, run.wake_at)}.")
    if run.attempts:
        story.say(f"Attempt {len(run.attempts)} failed: {run.attempts[-1].reason}.")
        _tell_last_line(story, run, len(run.attempts))
    return None


def _tell_last_line(story: Story, run: Run, attempt: int) -> None:
    end = StoredOutput(story.db, run, attempt).last_bytes(END_OF_OUTPUT_BYTES)
    lines = end.decode(errors="replace").strip().splitlines()
    if not lines:
        return
    line = lines[-1].strip()
    if len(line) > MAX_LINE_CHARACTERS:
        line = line[:MAX_LINE_CHARACTERS] + "..."
    printable = "".join(each if each.isprintable() else " " for each in line)
    story.say(f'Its last line was "{printable}".')


def _advise_retry(story: Story, run: Run) -> None:
    flow = runs_of_flows(story.db, [run.flow])
    if not steering.why_not_retry(story.db, flow, [run]):
        story.advise_retry(run)


# The queue.


def _tell_queued(story: Story, run: Run, subject: str) -> Further:
    obstacle = queue.obstacles(story.db, [run])[run.id]
    cause, reason = obstacle
    story.say(f"{subject} {reason}.")
    if cause == "group":
        _tell_group(story, run, run.group_name or "")
    elif cause == "node":
        _tell_disabled_nodes(story, run)
    elif obstacle != queue.NO_OBSTACLE:
        _tell_holders_of_slots(story, run)
    return None


def _tell_holders_of_slots(story: Story, run: Run) -> None:
    slots: queue.Slots = story.db.store.placement(story.db)
    if slots.free_processes(run):
        return
    process_ids = [process.id for process in slots.processes_for(run)]
    holders = queries.holders_of_slots(story.db, process_ids, run.is_call)
    if holders:
        story.say(f"The slots are held by {story.runs(holders)}.")


def _tell_group(story: Story, run: Run, name: str) -> None:
    sentence = f"The group's limit is {queue.group_limit(story.db, name)}"
    for change in queries.steering_of_groups_and_nodes(story.db):
        if change.name == name and change.action in ("group_limited", "group_forgotten"):
            sentence += f", set {when_and_who(change, run.zone)}"
            break
    story.say(f"{sentence}.")
    holders = queries.holders_of_group(story.db, name)
    if holders:
        story.say(f"The group is held by {story.runs(holders)}.")


def _tell_disabled_nodes(story: Story, run: Run) -> None:
    disabled = {node.id for node in story.db.find(Node) if not node.enabled}
    for change in queries.steering_of_groups_and_nodes(story.db):
        if change.action == "node_disabled" and change.name in disabled:
            story.say(f"Node {change.name} was disabled {when_and_who(change, run.zone)}.")
            disabled.remove(change.name)


# Other runs of the same job.


def _tell_turn(story: Story, run: Run, subject: str) -> Further:
    job_id = run.job if run.cause == "busy" else run.root
    active = firing.active_runs(story.db, [job_id]).get(job_id)
    if active is None or active.id == run.id:
        story.say(f"{subject} {run.reason}.")
        return None
    story.say(f"{subject} waits until {story.run_of_job(active)} has ended.")
    return active


def _tell_other_run(story: Story, run: Run, subject: str) -> Further:
    """The run was skipped for overlap, or replaced. Its reason names the other run."""
    _tell_reason(story, run, subject)
    named = RUN_IN_REASON.search(run.reason or "")
    other = story.db.get(Run, int(named[1])) if named else None
    if other:
        story.run(other.id)
    if run.cause != "overlap":
        return None
    if other and not other.ended:
        return other
    _advise_retry(story, run)
    return None


def _tell_missed(story: Story, run: Run, subject: str) -> Further:
    _tell_reason(story, run, subject)
    job = story.db.job_of(run)
    if job.is_once and run.due < job.created:
        # The job may have run on the daemon that it was exported from, so no retry is advised.
        story.say(f"The job was created after that time, at {_time(run, job.created)}.")
        return None
    gap_causes.tell_downtime(story, run.due + job.jitter_seconds, run.zone)
    _advise_retry(story, run)
    return None


# What people did.


def _who_steered(story: Story, run: Run, *actions: Action) -> str:
    """As in " at ... by ...", or nothing if the change is not kept."""
    for change in queries.steering_of(story.db, run):
        target = run.flow if change.action.startswith("flow_") else run.id
        if change.action in actions and change.run == target:
            return f" {when_and_who(change, run.zone)}"
    return ""


def _tell_cancelled(story: Story, run: Run, subject: str) -> Further:
    who = _who_steered(story, run, "run_cancelled", "flow_cancelled")
    story.say(f"{subject} was cancelled{who or ' by request'}.")
    _advise_retry(story, run)
    return None


def _tell_stopping(story: Story, run: Run, subject: str) -> Further:
    story.say(f"{subject} is being stopped: {run.reason}.")
    who = _who_steered(story, run, "run_cancelled", "flow_cancelled")
    if who and run.stop_cause == "request":
        story.say(f"It was cancelled{who}.")
    return None


def _tell_shutdown(story: Story, run: Run, subject: str) -> Further:
    _tell_reason(story, run, subject)
    _advise_retry(story, run)
    return None


def _tell_paused_flow(story: Story, run: Run, subject: str) -> Further:
    who = _who_steered(story, run, "flow_paused")
    story.say(f"{subject} waits, since {story.flow(run.flow)} was paused{who}.")
    story.advise_resuming_flow(run.flow)
    return None


def _tell_paused_job(story: Story, run: Run, subject: str) -> Further:
    """The job that was paused is the run's own, or that of a step above it."""
    _tell_reason(story, run, subject)
    paused = _top_of(story, run, lambda parent: parent.cause == "paused")
    job = story.db.job_of(paused)
    gap_causes.tell_pause(story, job, paused.ended or 0)
    if job.paused and not job.deleted:
        story.advise_resuming_job(job)
    else:
        _advise_retry(story, paused)
    return None


def _tell_deleted(story: Story, run: Run, subject: str) -> Further:
    _tell_reason(story, run, subject)
    job = story.db.job_of(run)
    if not job.deleted:
        gap_causes.tell_pause(story, job, run.ended or 0)
    return None


# Steps and periods.


def _top_of(story: Story, run: Run, is_to_blame: Callable[[Run], bool]) -> Run:
    """Go up the flow for as long as a parent is to blame, and return the last such run."""
    if not run.parents:
        return run
    blamed: dict[int, list[Run]] = {}
    for other in runs_of_flows(story.db, [run.flow]):
        if is_to_blame(other):
            blamed.setdefault(other.job, []).append(other)
    top = run
    while top.cause in ("parents", "blocked", "paused", "unneeded"):
        parents = [blamed[job_id] for job_id in top.parents if job_id in blamed]
        if not parents:
            break
        top = findings.most_telling(parents[0])
    return top


def _tell_step(story: Story, run: Run, subject: str) -> Further:
    """The step waits for a step above it, or was skipped because of one."""
    verb, is_to_blame = BLAME[run.cause]
    top = _top_of(story, run, is_to_blame)
    if top is run:
        return _tell_reason(story, run, subject)
    further_up = "" if top.job in run.parents else ", further up in its flow"
    story.say(f"{subject} {verb} {story.job(story.db.job_of(top))}{further_up}.")
    return top


def _tell_period(story: Story, run: Run, subject: str) -> Further:
    db = story.db
    lack = standing.lacks(db, [run]).get(run.id)
    if lack is None:
        _tell_reason(story, run, subject)
        if run.ended:
            _advise_retry(story, run)
        return None
    first = lack.missing[0]
    job = db.get_many(Job, [first.job])[first.job]
    due = datetime.fromisoformat(first.due).timestamp() if first.due else None
    needed = f"a new success of {story.job(job)}"
    if due is not None:
        needed = f"the {story.job(job)} of {words.of_time(due, job.zone)}"
    if len(lack.missing) > 1:
        at_least = "at least " if len(lack.missing) == standing.MAX_MISSING_SHOWN else ""
        needed += f", and for {at_least}{len(lack.missing) - 1} more"
    verb = "was skipped after it waited in vain for" if run.ended else "waits for"
    story.say(f"{subject} {verb} {needed}.")
    return findings.run_of_firing(db, first.run) or _needed_without_run(story, job, due)


def _needed_without_run(story: Story, job: Job, due: float | None) -> Further:
    if due is None:
        last = findings.find(story.db, job, story.db.now)
        return None if last.run and last.run.state == "succeeded" else last
    finding = findings.find(story.db, job, min(due, story.db.now))
    if finding.due == due:
        return finding
    if due > story.db.now - job.spec.jitter or due >= (job.due or due + 1):
        story.say("That time is still to come.")
    else:
        story.say(f"{story.job(job)} has no run for that time.")
        gap_causes.advise_running(story, job, due)
    return None


def as_subject(story: Story, run: Run, shows_due: bool) -> str:
    subject = capitalized(story.run_of_job(run))
    if run.shards > 1:
        subject += f" (shard {run.shard})"
    return f"{subject}, due {_time(run, run.due)}," if shows_due else subject


# For a step's cause: the words for it, and which of the steps above is to blame.
BLAME: dict[Cause | None, tuple[str, Callable[[Run], bool]]] = {
    "parents": ("waits for", lambda parent: not parent.ended),
    "blocked": ("was skipped because of", branches.has_failed),
    "unneeded": ("was not needed, because of", lambda parent: parent.state == "skipped"),
}
TELLERS: dict[Cause | None, Teller] = {
    None: _tell_without_cause,
    "retry": _tell_retry,
    "turn": _tell_turn,
    "busy": _tell_turn,
    "overlap": _tell_other_run,
    "replaced": _tell_other_run,
    "missed": _tell_missed,
    "request": _tell_cancelled,
    "stopping": _tell_stopping,
    "shutdown": _tell_shutdown,
    "pause": _tell_paused_flow,
    "paused": _tell_paused_job,
    "deleted": _tell_deleted,
    "parents": _tell_step,
    "blocked": _tell_step,
    "unneeded": _tell_step,
    "gate": _tell_period,
    "join": _tell_period,
}
