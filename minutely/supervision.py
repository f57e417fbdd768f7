"""Between the runs that a node owns and its commands: start them, keep the two in step, record the results."""

import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence

from minutely import alerts, placement, runs, trees, variables
from minutely.command import Command
from minutely.output import Output
from minutely.rows import Job, KeptOutput, Node, Run
from minutely.store import Session
from minutely.times import iso

ASSIGNED = "WHERE owner = ? AND state || '' = 'queued' ORDER BY turn, id"  # || keeps it off the whole queue's index.
SURVIVED = "the daemon crashed while it ran; the command lived on, but its result cannot be known"


def claim(db: Session, me: Node, strategy: str, most: int) -> list[Command]:
    """Mark about `most` runs as running here. The caller starts them once that is on disk, never before."""
    nodes = [node for node in placement.working_nodes(db) if not (node.id == me.id and me.is_draining)]
    mine = db.find(Run, ASSIGNED, me.id) if db.store.is_shared else []
    if all(node.id != me.id for node in nodes):
        while mine:
            run = mine.pop()
            runs.requeue(db, run, run.priority)
    assigned = placement.assign(db, me, nodes, strategy, (most - len(mine)) * len(nodes))
    mine = [*mine, *(run for run in assigned if run.owner == me.id)][:most]
    db.get_many(Job, (run.job for run in mine))
    for run in mine:
        if run.home is None or (run.home == run.pin and not db.job_of(run).spec.nodes):
            run.home = me.name
        run.state, run.started, run.node = "running", round(db.now, 6), me.name
        run.reason = run.turn = None
        run.mark = f"{me.id}.{run.id}.{run.attempt}"
        db.save(run)
    return [_command(db, run) for run in mine]


def record(db: Session, me: Node, finished: Sequence[Command]) -> None:
    found = db.get_many(Run, (command.run for command in finished))
    db.get_many(Job, (run.job for run in found.values()))
    for command in finished:
        run = found.get(command.run)
        if not run or not command.verdict or not _is_current(run, me, command):
            continue
        if command.verdict[1] == runs.SHUTDOWN and not command.process:
            _put_back(db, run)
        else:
            ended = db.time_at(command.ended)
            _store_progress(db, run, command)
            run.exit_code = command.exit_code
            run.sets = {name: (value, db.next_number("variable")) for name, value in command.output.variables.items()}
            runs.finish_attempt(db, run, *command.verdict, ended)


def follow(db: Session, me: Node, commands: Mapping[tuple[int, int], Command]) -> None:
    """Store what the commands have printed, pass on cancellations, and mend any disagreement."""
    owned = {run.id: run for run in db.find(Run, "WHERE owner = ? AND state <> 'queued'", me.id)}
    for run in owned.values():
        if (run.id, run.attempt) not in commands:  # The claim was committed, but its answer never came.
            _put_back(db, run)
    for command in commands.values():
        if not (current := owned.get(command.run)) or not _is_current(current, me, command):
            if command.spec.failover:
                command.stop("lost", "its node was taken for dead", seconds=0)
            continue
        if current.stop:
            command.stop("cancelled", current.stop)
        if command.process and command.stored_size != command.output.kept[2]:
            _store_progress(db, current, command)
        limit = command.slow_after_seconds
        if limit and command.process and db.now_monotonic - command.started > limit:
            command.slow_after_seconds = None
            db.news.append(("slow", current))


def adopt_survivors(db: Session, me: Node, predecessors: Iterable[str]) -> list[Command]:
    """Runs whose command outlived a crash are lost, but hold their slot, so that no second copy starts."""
    left = db.find(Run, "WHERE owner IN ? AND state <> 'queued'", list(predecessors))
    commands = [_command(db, run) for run in left]
    for run, command in zip(left, commands, strict=True):
        age = db.now - (run.started or db.now)
        command.started, command.verdict = db.now_monotonic - age, ("lost", SURVIVED)
        command.pid = run.pid if run.pid and trees.is_as_old_as(run.pid, age, time.time()) else None
    trees.refresh(commands)
    for run, command in zip(left, commands, strict=True):
        if command.tree:
            run.state, run.reason, run.owner = "lost", SURVIVED, me.id
            db.save(run)
            if command.spec.failover:
                command.stop("lost", SURVIVED)
    return [command for command in commands if command.tree]


def release_orphans(db: Session) -> None:
    """Deal with the runs of nodes that are gone."""
    for run in db.find(Run, "WHERE owner IS NOT NULL AND owner NOT IN (SELECT id FROM nodes)"):
        if run.state == "queued":
            runs.requeue(db, run, run.priority)
        else:
            runs.finish_attempt(db, run, "lost", f"the daemon on {run.node} died while it ran", round(db.now, 6))


def _put_back(db: Session, run: Run) -> None:
    """It was claimed, but its command never started."""
    run.started = run.node = None
    if run.stop:
        runs.end(db, run, "cancelled", run.stop)
    else:
        runs.enqueue(db, run)


def _is_current(run: Run, me: Node, command: Command) -> bool:
    """The fence: a node that was taken for dead can no longer write to its runs."""
    return run.owner == me.id and run.attempt == command.attempt


def _store_progress(db: Session, run: Run, command: Command) -> None:
    if command.process:
        run.started, run.pid = db.time_at(command.started), command.pid
    db.save(run)
    head, tail, command.stored_size = command.output.kept
    if head:
        db.save(KeptOutput(f"{run.id}.{run.attempt}", run.id, head, tail, command.stored_size))


def _command(db: Session, run: Run) -> Command:
    job, mark = db.job_of(run), run.mark or ""
    env = {
        **job.spec.env,
        "MINUTELY_JOB": str(job.id),
        "MINUTELY_RUN": str(run.id),
        "MINUTELY_DUE": iso(run.due, run.zone),
        "MINUTELY_SHARD": str(run.shard),
        "MINUTELY_SHARDS": str(run.shards),
        trees.MARK_VARIABLE: mark,
    }
    if run.shard_text is not None:
        env["MINUTELY_SHARD_TEXT"] = run.shard_text
    for name, (value, _) in run.inherited.items():  # The prefix keeps a variable from being PATH.
        env[f"MINUTELY_VAR_{name}"] = variables.as_text(value)
    if job.spec.cwd and os.path.isabs(job.spec.cwd):  # As a shell would.
        env["PWD"] = os.path.normpath(job.spec.cwd)
    encoded = {name.encode(): value.encode(errors="surrogateescape") for name, value in env.items()}
    named = f" name={json.dumps(job.spec.name, ensure_ascii=False)}" if job.spec.name else ""
    output = Output(f"job={job.id}{named} run={run.id}")
    return Command(run.id, run.attempt, job.spec, encoded, mark, output, alerts.slow_after_seconds(job))
