"""Random faults under load, judged by what the commands wrote.

    python -m bench.faults SEED COUNT        three nodes on PostgreSQL, and COUNT faults of every kind
    python -m bench.faults crashes [COUNT]   one daemon on SQLite, killed in COUNT bursts (200)

A seed fixes which faults come, where, when and for how long; what they interrupt varies. For a thousand in parts,
run the seeds 1 to 4 with 250 each. The exit status is 1 if a promise was broken, and the logs are then kept.
"""

import http.client
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import psutil
from harness import Api, Daemon, Postgres, at, lines, until
from relay import Relay
from troubles import FAKETIME, HAS_NAMESPACES, Clock, filled

FAULT_SECONDS = 0.65  # From one fault to the next, on average.
LONG_SECONDS = (9, 13)  # Long enough to be taken for dead.
BURST_SIZE = 40
CRASH_BURST_SIZE = 200

START = 'echo "start $MINUTELY_RUN $MINUTELY_JOB $MINUTELY_DUE $MINUTELY_VAR_n" >> ledger'
END = 'echo "end $MINUTELY_RUN" >> ledger'
# Every process of an attempt holds this lock, so a copy that starts while one is left cannot take it.
ALONE = 'exec 9> locks/$MINUTELY_RUN; flock -n 9 || echo "beside $MINUTELY_RUN" >> ledger'


def job(seconds=0, **fields):
    steps = ["trap '' TERM", ALONE] if fields.get("failover") else []
    steps += [START, f"sleep {seconds}", END] if seconds else [START, END]
    return {"exec": "; ".join(steps), "overlap": "allow", "env": {"LD_PRELOAD": ""}} | fields


def once_at(moment):
    return f"@at {datetime.fromtimestamp(int(moment), UTC).isoformat()}"


STANDING_JOBS = [
    job(name="extract", cron="@manual"),
    job(0.5, name="left", after=["extract"], shards=3),
    job(1, name="right", after=["extract"], failover=True),
    job(name="load", after=["left", "right"]),
    job(name="tidy", after=["load"], on="always"),
    job(15, name="guarded", cron="@manual", failover=True),
    job(5, name="long", cron="@manual"),
    *(job(name=f"minute-{n}", cron=f"{n * 6} * * * * ?", catchup="all") for n in range(10)),
]


def mount_disk(folder, megabytes, mode="700"):
    folder.mkdir(exist_ok=True)
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode={mode}", "tmpfs", folder],
        check=True,
    )
    return folder


def send(processes, number):
    for process in filter(None, processes):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def tree(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)] if process else []
    return []


@contextmanager
def stopped(processes):
    send(processes, signal.SIGSTOP)
    yield
    send(processes, signal.SIGCONT)


class Database:
    """PostgreSQL with a disk and a clock of its own. Its faults, like a node's, last while their block runs."""

    def __init__(self, folder):
        self.disk, self.clock = (
            mount_disk(folder / "database", 600, "1777"),
            Clock(folder, "database-clock"),
        )
        self.env = self.clock.env | {"FAKETIME_NO_CACHE": "1"}
        self.clock.step(
            86400
        )  # While a faked clock is behind the real one, PostgreSQL's timeouts fire at once.
        with mock.patch("tempfile.tempdir", str(self.disk)):
            self.server = Postgres()
        self.url = self.server.new_database()
        with (self.server.folder / "data/postgresql.conf").open("a") as settings:
            settings.write("max_wal_size = 96MB\n")
        self.server.stop()
        self.revive()

    def now(self):
        return time.time() + self.clock.offset

    def processes(self):
        with suppress(OSError, IndexError, psutil.NoSuchProcess):
            return tree(psutil.Process(int(lines(self.server.folder / "data/postmaster.pid")[0])))
        return []

    def revive(self):
        def is_up():
            with suppress(subprocess.CalledProcessError), mock.patch.dict(os.environ, self.env):
                return self.processes() or self.server.start() is None

        until(is_up, 60)

    @contextmanager
    def crash(self, chance):
        doomed = self.processes()
        send(doomed, signal.SIGKILL)
        psutil.wait_procs(doomed, 10)
        (self.server.folder / "data/postmaster.pid").unlink(missing_ok=True)
        yield
        self.revive()

    def freeze(self, chance):
        return stopped(self.processes())

    @contextmanager
    def step_clock(self, chance):
        self.clock.step(chance.choice([-20, -3, 3, 20, 90]))
        yield

    @contextmanager
    def fill_disk(self, chance):
        with filled(self.disk):
            yield
        time.sleep(0.5)  # A server that found no room for its log of writes may be on its way out.
        self.revive()


class Node:
    """A daemon with a disk, a clock and a network of its own, and a supervisor that starts it when it is gone."""

    def __init__(self, folder, name, database):
        self.clock, self.relay = Clock(folder, f"{name}-clock"), Relay(database.server.port)
        flags = [
            "--database",
            self.relay.url(database.url),
            "--history",
            10**6,
            "--grace",
            0,
            "--max-load",
            100,
        ]
        self.daemon = Daemon(folder, *flags, name=name, env=self.clock.env)
        self.held_down = threading.Lock()
        mount_disk(self.daemon.data, 8)
        self.daemon.launch()
        threading.Thread(target=self.supervise, daemon=True).start()

    def supervise(self):
        while True:
            with self.held_down:
                if self.daemon.process.poll() is not None:
                    self.daemon.signal_all(signal.SIGKILL)
                    self.daemon.launch()
            time.sleep(0.1)

    def group(self):
        with suppress(psutil.NoSuchProcess):
            master = psutil.Process(self.daemon.process.pid)
            return [
                master,
                *(child for child in master.children() if os.getpgid(child.pid) == master.pid),
            ]
        return []

    @contextmanager
    def kill_daemon(self, chance):
        with self.held_down:
            self.daemon.signal_all(signal.SIGKILL)
            yield

    @contextmanager
    def stop_daemon(self, chance):
        with self.held_down:
            self.daemon.process.terminate()
            yield

    @contextmanager
    def kill_worker(self, chance):
        send(self.group()[1:], signal.SIGKILL)
        yield

    @contextmanager
    def kill_keeper(self, chance):
        send([self.daemon.keeper()], signal.SIGKILL)
        yield

    @contextmanager
    def crash_machine(self, chance):
        with self.held_down:
            keeper = self.daemon.keeper()
            send([keeper], signal.SIGSTOP)
            self.daemon.signal_all(signal.SIGKILL)
            for process in tree(keeper):
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            send([keeper], signal.SIGKILL)
            yield

    def freeze_daemon(self, chance):
        return stopped(self.group())

    def freeze_keeper(self, chance):
        return stopped([self.daemon.keeper()])

    @contextmanager
    def cut_connections(self, chance):
        self.relay.cut()
        yield

    def silence_network(self, chance):
        return mock.patch.object(self.relay, "is_silent", True)

    def slow_network(self, chance):
        return mock.patch.object(self.relay, "delay", chance.choice([0.005, 0.02, 0.1]))

    @contextmanager
    def step_clock(self, chance):
        self.clock.step(chance.choice([-1, 1]) * chance.choice([5, 3600, 30 * 86400]))
        yield

    def fill_disk(self, chance):
        return filled(self.daemon.data)


# Each fault with its weight, the part that it takes up, and the share of them that are long.
FAULTS = {
    Node.kill_daemon: (8, "daemon", 0.15),
    Node.stop_daemon: (3, "daemon", 0.15),
    Node.kill_worker: (4, "daemon", 0),
    Node.crash_machine: (3, "daemon", 0.3),
    Node.freeze_daemon: (10, "daemon", 0.1),
    Node.kill_keeper: (5, "keeper", 0),
    Node.freeze_keeper: (
        5,
        "keeper",
        0,
    ),  # Nothing could end the commands of one that stays frozen.
    Node.cut_connections: (15, "connections", 0),
    Node.silence_network: (10, "network", 0.1),
    Node.slow_network: (10, "network", 0.1),
    Node.step_clock: (10, "clock", 0),
    Node.fill_disk: (8, "disk", 0.1),
    Database.crash: (2, "server", 0.15),
    Database.freeze: (2, "server", 0.15),
    Database.fill_disk: (2, "server", 0.15),
    Database.step_clock: (3, "clock", 0),
}


def plan(seed, count):
    """The faults as (second, fault, index of the node or None, seconds). Those of different parts overlap."""
    chance, moment, free_at, planned = random.Random(seed), 0, defaultdict(int), []
    while len(planned) < count:
        (fault,) = chance.choices(list(FAULTS), [weight for weight, _, _ in FAULTS.values()])
        _, part, long_share = FAULTS[fault]
        index = chance.randrange(3) if fault.__qualname__.startswith("Node") else None
        seconds = chance.uniform(*(LONG_SECONDS if chance.random() < long_share else (0.05, 1.5)))
        if free_at[index, part] <= moment:
            free_at[index, part] = moment + seconds + 0.5
            planned.append((moment, fault, index, seconds))
            moment += chance.expovariate(1 / FAULT_SECONDS)
        else:
            moment += 0.01
    return planned


class Patient(Api):
    """For setting up and judging. The first call after a fault may still find a broken connection."""

    def __init__(self, daemon):
        self.daemon = daemon

    def send(self, *request):
        return until(lambda: (reply := self.daemon.send(*request)).status != 503 and reply)


class Trial:
    def __init__(self, folder, seed):
        self.folder, self.seed = folder, seed
        (folder / "locks").mkdir()
        self.database = Database(folder)
        self.nodes = [Node(folder, name, self.database) for name in "abc"]
        for node in self.nodes:
            until(node.daemon.is_healthy, 60)
        self.api = Patient(self.nodes[0].daemon)
        self.accepted_jobs = {job["id"]: job for job in self.api.ok("POST", "/jobs", STANDING_JOBS)}
        self.accepted_events, self.server_errors = set(), []
        self.part_locks, self.is_over = defaultdict(threading.Lock), threading.Event()

    def run(self, faults):
        with ThreadPoolExecutor(200) as pool:
            load, began, struck = pool.submit(self.keep_busy, pool), time.monotonic(), []
            for number, (moment, *fault) in enumerate(faults):
                time.sleep(max(began + moment - time.monotonic(), 0))
                struck.append(pool.submit(self.strike, number, *fault))
            try:
                for each in struck:
                    each.result()
            finally:
                self.is_over.set()
            for call in load.result():
                call.result()

    def strike(self, number, fault, index, seconds):
        victim = self.database if index is None else self.nodes[index]
        with self.part_locks[index, FAULTS[fault][1]]:
            with (self.folder / "ledger").open("a") as ledger:
                where = "" if index is None else "abc"[index]
                ledger.write(
                    f"fault {fault.__qualname__} {where} {seconds:.1f} s at {time.strftime('%X')}\n"
                )
            with fault(victim, random.Random(f"{self.seed} {number}")):
                time.sleep(seconds)

    def keep_busy(self, pool):
        chance, calls = random.Random(self.seed), []
        while not self.is_over.wait(0.25):
            daemon, number = chance.choice(self.nodes).daemon, len(calls)
            name = chance.choice(["burst", "extract", "extract", "guarded", "long"])
            calls.append(pool.submit(self.call, daemon, name, number))
        return calls

    def call(self, daemon, name, number):
        """A call that gets no answer may have been carried out, or not."""
        with suppress(OSError, http.client.HTTPException):
            if name == "burst":
                cron = once_at(self.database.now() + 2)
                reply = daemon.request(
                    "POST", "/jobs", [job(cron=cron, failover=n < 5) for n in range(BURST_SIZE)]
                )
                if reply.status == 201:
                    self.accepted_jobs.update({job["id"]: job for job in reply.json})
            else:
                reply = daemon.request("POST", f"/jobs/{name}/run", {"vars": {"n": number}})
                if reply.status == 202:
                    self.accepted_events.add(number)
            if reply.status not in (201, 202, 503):
                self.server_errors.append(reply[:2])

    def settle(self):
        """With no more faults, every node comes back by itself and all work ends."""
        self.database.revive()
        for node in self.nodes:
            until(node.daemon.is_healthy, 60)
        self.over_at = self.database.now()
        for name in (job["name"] for job in STANDING_JOBS if job["name"].startswith("minute")):
            until(lambda: at(self.api.get(f"/jobs/{name}")["next"]) > self.over_at)
            self.api.ok("PATCH", f"/jobs/{name}", {"paused": True})

        def is_quiet():
            time.sleep(1)
            is_busy = any(
                self.api.get(f"/runs?state={state}&limit=1")
                for state in ("waiting", "queued", "running")
            )
            return not is_busy and not any(job["next"] for job in self.api.get("/jobs"))

        with suppress(AssertionError):  # What is left is judged.
            until(is_quiet, 90)


class Ledger:
    """What the commands wrote, in the order in which they wrote it."""

    def __init__(self, path):
        self.starts, self.ends, self.besides = defaultdict(list), defaultdict(list), []
        self.firings = defaultdict(set)
        for place, (word, run, *rest) in enumerate(map(str.split, lines(path))):
            if word == "start":
                self.starts[int(run)].append(place)
                self.firings[tuple(rest)].add(int(run))
            elif word == "end":
                self.ends[int(run)].append(place)
            elif word == "beside":
                self.besides.append(int(run))


def all_runs(daemon):
    runs = daemon.get("/runs?limit=10000")
    while runs and (older := daemon.get(f"/runs?limit=10000&before={runs[-1]['id']}")):
        runs += older
    return runs[::-1]


def lost_work(trial, jobs, runs, ledger):
    for id, accepted in trial.accepted_jobs.items():
        if id not in jobs or jobs[id]["cron"] != accepted["cron"]:
            yield f"job {id} was accepted and is gone"
    recorded = Counter(
        run["vars"]["n"] for run in runs if run["trigger"] == "manual" and run["id"] == run["flow"]
    )
    yield from (
        f"event {n} was accepted and has no run" for n in trial.accepted_events - recorded.keys()
    )
    yield from (f"event {n} has {count} runs" for n, count in recorded.items() if count > 1)
    for run in runs:
        if run["state"] == "succeeded" and not ledger.ends[run["id"]]:
            yield f"run {run['id']} is said to have succeeded, but its command never got to its end"
        may_be_lost = not jobs[run["job"]]["failover"] or run["attempt"] >= 10
        is_excused = (run["state"] == "lost" and may_be_lost) or run["cause"] == "blocked"
        if run["ended"] and run["state"] != "succeeded" and not is_excused:
            yield f"run {run['id']} ended as {run['state']}: {run['reason']}"


def wrong_firings(trial, jobs, runs, ledger):
    dues = defaultdict(list)
    for run in runs:
        dues[run["job"]].append(at(run["due"]))
    for id, each in jobs.items():
        found = sorted(dues[id])
        if (each["cron"] or "").startswith("@at") and found != [at(each["cron"].split()[1])]:
            yield f"job {id} has the firings {found} for its one time"
        if (each["name"] or "").startswith("minute"):
            first = int(
                min([at(trial.accepted_jobs[id]["next"]), *found])
            )  # A clock set back can add one before.
            if found != list(range(first, int(max([trial.over_at, *found])) + 1, 60)):
                yield f"job {id} has the firings {[due - first for due in found]}, in seconds from its first"
    known = {run["id"] for run in runs}
    for (id, *firing), ids in ledger.firings.items():
        if len(ids) > jobs[int(id)]["shards"] or not ids <= known:
            yield f"the firing {firing} of job {id} started as the runs {sorted(ids)}"


def double_starts(trial, jobs, runs, ledger):
    for run in runs:
        count = len(ledger.starts[run["id"]])
        if count > (run["attempt"] if jobs[run["job"]]["failover"] else 1):
            yield f"run {run['id']} started {count} times in {run['attempt']} attempts"


def copies(trial, jobs, runs, ledger):
    return (f"run {id} started beside its copy" for id in ledger.besides)


def stuck_flows(trial, jobs, runs, ledger):
    steps = defaultdict(list)
    for run in runs:
        steps[run["flow"], jobs[run["job"]]["name"]].append(run)
        if not run["ended"]:
            yield f"run {run['id']} is left {run['state']}: {run['reason']}"
    for flow in [flow for flow, name in steps if name == "extract"]:
        if not steps[flow, "tidy"] or not steps[flow, "tidy"][0]["started"]:
            yield f"flow {flow} never got to its last step"
        for began in (place for run in steps[flow, "load"] for place in ledger.starts[run["id"]]):
            parents = steps[flow, "left"] + steps[flow, "right"]
            if sum(min(ledger.ends[run["id"]], default=began) < began for run in parents) != 4:
                yield f"flow {flow} loaded before all its input was there"


def crashes_of_its_own(trial, jobs, runs, ledger):
    yield from (f"a call got {error}" for error in trial.server_errors)
    for node in trial.nodes:
        if count := node.daemon.log.count("internal error") + node.daemon.log.count("Traceback"):
            yield f"{node.daemon.log_path.name} has {count} internal errors"


PROMISES = {
    "no accepted job is lost": lost_work,
    "each firing is recorded once": wrong_firings,
    "no command starts twice unless it asked to": double_starts,
    "no failover command runs beside its copy": copies,
    "no flow is left waiting": stuck_flows,
    "no fault is met with an internal error": crashes_of_its_own,
}


def many_faults(folder, seed, count):
    """Only inside namespaces of its own, which take the disks and the processes with them at the end."""
    folder.chmod(0o755)
    mount_disk(
        Path("/dev/shm"), 256, "1777"
    )  # libfaketime leaves files there for each process that is killed.
    faults, began, trial = plan(seed, count), time.monotonic(), Trial(folder, seed)
    trial.run(faults)
    trial.settle()
    jobs, runs, ledger = (
        {job["id"]: job for job in trial.api.get("/jobs")},
        all_runs(trial.api),
        Ledger(folder / "ledger"),
    )
    (folder / "runs").write_text("\n".join(map(str, runs)))
    moved = sum(any(past["node"] != run["node"] for past in run["attempts"]) for run in runs)
    print(f"seed {seed}: {count} faults in {time.monotonic() - began:.0f} s")
    print(dict(Counter(fault.__qualname__ for _, fault, _, _ in faults).most_common()))
    print(
        f"{len(jobs)} jobs, {sum(run['name'] == 'extract' for run in runs)} flows, {len(runs)} runs:",
        end=" ",
    )
    print(f"{dict(Counter(run['state'] for run in runs))}; {moved} moved to another node")
    print("lost:", dict(Counter(run["reason"] for run in runs if run["state"] == "lost")))
    return {promise: list(check(trial, jobs, runs, ledger)) for promise, check in PROMISES.items()}


def crashes(folder, count, seed=1, flags=()):
    """kill -9 of the daemon's process group, once a random number of a burst's commands have started."""
    chance, daemon, ledger = random.Random(seed), Daemon(folder, *flags), folder / "ledger"
    command, ids, in_mid_burst = "echo $MINUTELY_JOB >> ledger", [], 0
    ledger.touch()
    try:
        with ledger.open() as written:
            started = 0
            for _ in range(count):
                daemon.start()
                due = int(time.time() + 1.1)
                jobs = daemon.ok(
                    "POST", "/jobs", [{"cron": once_at(due), "exec": command}] * CRASH_BURST_SIZE
                )
                wanted = len(ids) + max(
                    chance.randrange(-CRASH_BURST_SIZE // 4, CRASH_BURST_SIZE), 0
                )
                ids += [job["id"] for job in jobs]
                time.sleep(max(due + chance.uniform(0, 0.02) - time.time(), 0))
                while (
                    started := started + written.read().count("\n")
                ) < wanted and time.time() < due + 10:
                    time.sleep(0.0005)
                daemon.kill()
                in_mid_burst += started < len(ids)
        daemon.start()
        with suppress(AssertionError):  # What is left is judged.
            until(lambda: daemon.get("/stats")["states"]["succeeded"] >= len(ids))
        starts, runs = Counter(map(int, lines(ledger))), all_runs(daemon)
    finally:
        daemon.close()
    recorded = Counter(run["job"] for run in runs)
    print(
        f"{count} kills, {in_mid_burst} of them before the burst's last start; {len(ids)} firings"
    )
    return {
        "each command starts exactly once": [
            f"job {id} started {starts[id]} times" for id in ids if starts[id] != 1
        ],
        "each firing is recorded once": [
            f"job {id} has {recorded[id]} runs" for id in ids if recorded[id] != 1
        ],
        "no run is lost": [
            f"run {run['id']} is {run['state']}" for run in runs if run["state"] != "succeeded"
        ],
    }


def report(verdicts):
    for promise, breaches in verdicts.items():
        print(
            f"{promise}: {f'BROKEN {len(breaches)} times' if breaches else 'kept'}",
            *breaches[:8],
            sep="\n    ",
        )
    sys.stdout.flush()
    return any(verdicts.values())


def in_namespaces(arguments):
    if not (HAS_NAMESPACES and FAKETIME and Postgres.programs()):
        sys.exit("this needs root for mount and PID namespaces, libfaketime and PostgreSQL")
    # The shell stays as PID 1, to reap the processes whose parents were killed.
    wrapper = ["unshare", "-pfm", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit $?', "sh"]
    return subprocess.call([*wrapper, sys.executable, "-m", "bench.faults", "inside", *arguments])


def main(arguments):
    if arguments[:1] == ["inside"] and os.getppid() == 1:
        return report(many_faults(Path(arguments[1]), *map(int, arguments[2:])))
    is_crashes = arguments[:1] == ["crashes"]
    numbers = (arguments[1:] or ["200"]) if is_crashes else arguments
    if len(numbers) != (1 if is_crashes else 2) or not all(map(str.isdigit, numbers)):
        return __doc__
    folder = Path(tempfile.mkdtemp(prefix="minutely-faults-"))
    if (
        report(crashes(folder, int(numbers[0])))
        if is_crashes
        else in_namespaces([str(folder), *numbers])
    ):
        return f"the logs are in {folder}"
    shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
