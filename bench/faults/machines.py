"""The nodes and their database. A fault is a context manager, and lasts while its block runs."""

import fcntl
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from unittest import mock

import psutil
import psycopg
from harness import Daemon, Postgres, lines, until
from relay import Relay
from troubles import APP, Clock, filled

TOKEN = "the-token-of-the-fault-runs"
PROCESS_LIMIT = 600  # Linux counts threads too.
# This program takes up an account's whole allowance with idle threads, until its input is closed.
HOG = """
import os, sys, threading
threading.stack_size(1 << 18)
for _ in range(int(sys.argv[2])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
os.setuid(int(sys.argv[1]))
print(flush=True)
sys.stdin.read()
os._exit(0)
"""
# Under libfaketime, PostgreSQL's timeouts do not work, and the cluster depends on them. So only the
# clock that SQL reads is stepped, by the seconds in a file.
STEPPED_CLOCK = """
ALTER FUNCTION pg_catalog.clock_timestamp() RENAME TO real_clock;
CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql
RETURN real_clock() + CAST(pg_read_file('{path}') AS integer) * interval '1 second'
"""


def mount_disk(folder, megabytes, options):
    folder.mkdir(exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,{options}", "tmpfs", folder]
    subprocess.run(command, check=True)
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
    """PostgreSQL, with a disk and a clock of its own."""

    name = "database"

    def __init__(self, folder):
        self.disk = mount_disk(folder / "database", 900, "mode=1777")
        self.clock = Clock(folder, "database-clock")
        self.clock.step(86400)  # A node that reads its own clock by mistake is then far off.
        with mock.patch("tempfile.tempdir", str(self.disk)):
            self.server = Postgres()
        self.url = self.server.new_database()
        with psycopg.connect(self.url) as connection:
            connection.execute(STEPPED_CLOCK.format(path=self.clock.path))
        self.pid_file = self.server.folder / "data/postmaster.pid"
        with (self.server.folder / "data/postgresql.conf").open("a") as settings:
            settings.write("max_wal_size = 96MB\n")
        self.server.stop()
        self.revive()

    def now(self):
        return time.time() + self.clock.offset

    def processes(self):
        with suppress(OSError, IndexError, psutil.NoSuchProcess):
            return tree(psutil.Process(int(lines(self.pid_file)[0])))
        return []

    def revive(self):
        def is_up():
            if not self.processes():
                with suppress(subprocess.CalledProcessError):
                    self.server.start()
            return self.processes()

        until(is_up, 60)

    @contextmanager
    def crash(self, chance):
        doomed = self.processes()
        send(doomed, signal.SIGKILL)
        psutil.wait_procs(doomed, 10)
        self.pid_file.unlink(missing_ok=True)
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


class LogReader:
    """Copies a daemon's log from a pipe to a file, as a log collector does. It can be stalled."""

    def __init__(self, path):
        self.stalled = threading.Lock()
        self._reader, self.writer = os.pipe()
        self._file = path.open("ab", buffering=0)
        threading.Thread(target=self._copy, daemon=True).start()

    def _copy(self):
        while True:
            text = os.read(self._reader, 1 << 16)
            with self.stalled:
                self._file.write(text)

    def shrink(self):
        """Make the pipe so small that a few lines fill it. This fails while it holds more."""
        with suppress(OSError):
            fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, 4096)

    def grow(self):
        fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, 1 << 16)


class Node:
    """A daemon with its own account, disk, clock, network and log. It is restarted if it exits.

    `fire` starts a job by its name, for the faults that consist of work.
    """

    def __init__(self, folder, name, database, alert_url, fire):
        self.name = name
        self.fire = fire
        self.clock = Clock(folder, f"{name}-clock")
        self.relay = Relay(database.server.port)
        self.log_reader = LogReader(folder / f"{name}.log")
        self.held_down = threading.Lock()
        self.has_been_limited = False
        # No process limit binds root, so each node has a user id that nobody else has.
        self.user_id = random.SystemRandom().randrange(1_000_000, 2_000_000)
        flags = ["--database", self.relay.url(database.url), "--notify", alert_url]
        flags += ["--history", 10**6, "--grace", 0, "--max-load", 100]
        env = self.clock.env | {"MINUTELY_TOKEN": TOKEN, "PYTHONDONTWRITEBYTECODE": "1"}
        self.daemon = Daemon(
            folder,
            *flags,
            name=name,
            env=env,
            program=self.program(),
            stdout=self.log_reader.writer,
        )
        self.daemon.headers = {"Authorization": f"Bearer {TOKEN}"}
        mount_disk(self.daemon.data, 32, f"mode=700,uid={self.user_id}")
        self.daemon.launch()
        threading.Thread(target=self.supervise, daemon=True).start()

    def program(self):
        """The account keeps root's access to files, for the ledger and a Python in root's home."""
        account = [f"--reuid={self.user_id}", f"--regid={self.user_id}", "--clear-groups"]
        file_access = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        return ["prlimit", f"--nproc={PROCESS_LIMIT}", "setpriv", *account, *file_access, *APP]

    def supervise(self):
        while True:
            with self.held_down:
                if self.daemon.process.poll() is not None:
                    self.daemon.signal_all(signal.SIGKILL)
                    self.daemon.launch()
            time.sleep(0.1)

    def master_and_workers(self):
        with suppress(psutil.NoSuchProcess):
            return self.daemon.processes()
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
        send(self.master_and_workers()[1:], signal.SIGKILL)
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
            doomed = tree(keeper)
            for process in doomed:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            send(doomed, signal.SIGKILL)
            yield

    def freeze_daemon(self, chance):
        return stopped(self.master_and_workers())

    def freeze_keeper(self, chance):
        return stopped([self.daemon.keeper()])

    @contextmanager
    def delete_keeper_files(self, chance):
        """A node of a cluster keeps little else in its data folder, so all of minutely's go."""
        for path in self.daemon.data.glob("minutely*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        yield

    @contextmanager
    def stall_log(self, chance):
        self.log_reader.shrink()
        with self.log_reader.stalled:
            yield
        self.log_reader.grow()

    @contextmanager
    def use_up_processes(self, chance):
        self.has_been_limited = True
        command = [sys.executable, "-S", "-c", HOG, str(self.user_id), str(PROCESS_LIMIT)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env={}, **pipes) as hog:
            assert hog.stdout.readline(), "the processes could not be used up"
            yield

    @contextmanager
    def talk(self, chance):
        self.fire(f"talk-{self.name}")
        yield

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
