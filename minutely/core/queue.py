"""Which queued runs start: by priority, as far as the slots and the limits of groups allow."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter

from minutely.core import lifecycle, queries
from minutely.store.rows import Cause, Group, Job, Process, Run
from minutely.store.session import Session

DEFAULT_GROUP_LIMIT = 1  # Until a limit is set, this one exceeds none that could be meant.
MAX_CLAIMS = 256  # One transaction claims no more, so that the API gets the write lock too.
queue_order = attrgetter("queue_rank", "id")

Obstacle = tuple[Cause, str]  # The cause and the reason why a queued run has not started.
NO_OBSTACLE: Obstacle = ("slot", "is about to start")


class Slots:
    """The room that there is for runs, during one transaction.

    A process has so many slots for commands, and as many again for calls. So calls that hang stop
    no command. A cluster overrides `processes_for`, `pick` and `spread`.
    """

    def __init__(self, db: Session, me: Process) -> None:
        self.db = db
        self.me = me
        self.processes = [] if me.is_draining else [me]
        self.on_process: Counter[str] = Counter()
        self.in_group: Counter[str | None] = Counter()
        self._by_kind: Counter[tuple[str, int]] = Counter()
        for process_id, group, is_call, count in queries.count_slots_in_use(db):
            self.occupy(process_id, group, is_call, count)

    def occupy(self, process_id: str, group: str | None, is_call: int, count: int = 1) -> None:
        self.on_process[process_id] += count
        self.in_group[group] += count
        self._by_kind[process_id, is_call] += count

    def processes_for(self, run: Run) -> list[Process]:
        """The processes that may take this run, whether they have room or not."""
        return self.processes

    def pick(self, run: Run, free_processes: list[Process]) -> Process | None:
        """The one of these processes that gets the run, or None if the run is to wait."""
        return free_processes[0]

    def spread(self, shards: list[Run]) -> None:
        """Give each of these new shards the node that it should run on."""

    def room_on(self, process: Process, run: Run) -> int:
        """How many more runs of this kind the process can take."""
        if run.kind in process.blocked:
            return 0
        return process.slots - self._by_kind[process.id, run.is_call]

    def free_processes(self, run: Run) -> list[Process]:
        return [process for process in self.processes_for(run) if self.room_on(process, run) > 0]

    def room_in_group(self, name: str | None) -> int:
        return group_limit(self.db, name) - self.in_group[name] if name else MAX_CLAIMS

    def obstacle(self, run: Run) -> Obstacle:
        """Why this run has no slot yet."""
        if self.room_in_group(run.group_name) <= 0:
            return "group", f"waits for a free slot in group {run.group_name}"
        for process in self.processes_for(run):
            if run.kind in process.blocked:
                return "slot", f"waits for node {process.name}: {process.blocked[run.kind]}"
        return "slot", "waits for a free slot"


def claim(db: Session, me: Process, can_start: Callable[[Run], bool]) -> list[Run]:
    """Give queued runs a slot each, and mark those that this process got as running.

    The caller starts them once that is on disk. A run that cannot start yet keeps its slot.
    """
    heads = sorted(queries.queue_heads(db), key=queue_order)
    given_to_me = queries.assigned_runs(db, me.id)
    if not heads and not given_to_me:
        return []
    db.get_many(Group, (run.group_name for run in heads))
    db.get_many(Job, (run.job for run in heads + given_to_me))
    slots: Slots = db.store.placement(db)
    mine = _keep_or_give_back(db, slots, given_to_me)
    mine += [run for run in _assign(db, slots, heads) if run.owner == me.id]
    mine = [run for run in mine if can_start(run)]
    for run in sorted(mine, key=queue_order):
        lifecycle.start(db, run, me.name)
    return mine


def obstacles(db: Session, runs: Sequence[Run]) -> dict[int, Obstacle]:
    """Why each of these queued runs has not started, by the run's id."""
    slots: Slots = db.store.placement(db)
    # A run may have got a slot since its row was read. It must not be said to wait for that slot.
    waiting = queries.still_without_slot(db, [run.id for run in runs])
    return {run.id: slots.obstacle(run) if run.id in waiting else NO_OBSTACLE for run in runs}


def group_limit(db: Session, name: str) -> int:
    group = db.get(Group, name)
    return group.limit if group else DEFAULT_GROUP_LIMIT


def _keep_or_give_back(db: Session, slots: Slots, given_to_me: list[Run]) -> list[Run]:
    """This process may have been disabled, or got stuck, since another gave it these runs."""
    kept = []
    for run in given_to_me:
        if slots.me in slots.processes and run.kind not in slots.me.blocked:
            kept.append(run)
        else:
            lifecycle.requeue(db, run, run.priority)
    return kept


def _assign(db: Session, slots: Slots, heads: list[Run]) -> list[Run]:
    assigned: list[Run] = []
    for run in sorted(_candidates(db, slots, heads), key=queue_order):
        if len(assigned) == MAX_CLAIMS:
            break
        free = slots.free_processes(run)
        if not free or slots.room_in_group(run.group_name) <= 0:
            continue
        if process := slots.pick(run, free):
            lifecycle.transition(db, run, "assign", "slot", at=run.queue_rank)
            run.owner = process.id
            slots.occupy(process.id, run.group_name, run.is_call)
            assigned.append(run)
    return assigned


def _candidates(db: Session, slots: Slots, heads: list[Run]) -> list[Run]:
    """From each queue, as many runs as there could be room for."""
    counts_by_key = []
    for head in heads:
        free_slots = sum(slots.room_on(process, head) for process in slots.free_processes(head))
        room = min(free_slots, slots.room_in_group(head.group_name), MAX_CLAIMS)
        if room > 0:
            counts_by_key.append((head.queue_key, room))
    runs = queries.first_queued(db, counts_by_key[:MAX_CLAIMS])
    db.get_many(Job, (run.job for run in runs))
    return runs
