"""One fault run: a cluster under load, the faults that strike it, and the work it accepted."""

import http.client
import itertools
import json
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Api, at, until

from bench.faults.jobs import MINUTE_JOBS, NODE_NAMES, STANDING_JOBS, job, once_at
from bench.faults.machines import Database, Node

BURST_SIZE = 40


class Patient(Api):
    """For setting up and judging. The first call after a fault may find a broken connection."""

    until = staticmethod(until)

    def __init__(self, daemon):
        self.daemon = daemon

    def send(self, *request):
        def try_once():
            reply = self.daemon.send(*request)
            return None if reply.status == 503 else reply

        return until(try_once)


class AlertHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.alerts.append(json.loads(body))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def receive_alerts(alerts):
    """Start a receiver that appends to this list, and return its URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), AlertHandler)
    server.alerts = alerts
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/alerts"


class Trial:
    def __init__(self, folder, seed):
        self.folder = folder
        self.seed = seed
        self.alerts = []
        self.accepted_jobs = {}
        self.accepted_events = set()  # Each request to run a job has a number, in the variable n.
        self.server_errors = []
        self.over_at = None  # By the database's clock, when the last fault had passed.
        self._event_numbers = itertools.count()
        self._part_locks = defaultdict(threading.Lock)
        folder.chmod(0o755)
        (folder / "locks").mkdir()
        self.database = Database(folder)
        url = receive_alerts(self.alerts)
        self.nodes = {
            name: Node(folder, name, self.database, url, self.fire) for name in NODE_NAMES
        }
        self.wait_until_healthy()
        self.api = Patient(self.nodes[NODE_NAMES[-1]].daemon)
        self._accept(self.api.ok("POST", "/jobs", STANDING_JOBS))

    def wait_until_healthy(self):
        """With no more faults, every node comes back by itself."""
        self.database.revive()
        for node in self.nodes.values():
            until(node.daemon.is_healthy, 60)

    @contextmanager
    def under_load(self):
        """While the block runs, a random node gets a call four times a second."""
        chance = random.Random(self.seed)
        is_over = threading.Event()
        calls = []

        def keep_calling():
            while not is_over.wait(0.25):
                daemon = self.nodes[chance.choice(NODE_NAMES)].daemon
                name = chance.choice(["burst", "extract", "extract", "guarded", "long"])
                if name == "burst":
                    calls.append(pool.submit(self._post_burst, daemon))
                else:
                    calls.append(pool.submit(self.fire, name, daemon))

        with ThreadPoolExecutor(200) as pool:
            load = pool.submit(keep_calling)
            try:
                yield
            finally:
                is_over.set()
                load.result()
        for call in calls:
            call.result()

    def strike_all(self, strikes):
        began = time.monotonic()
        struck = []
        with ThreadPoolExecutor(100) as pool:
            for number, strike in enumerate(strikes):
                time.sleep(max(began + strike.moment - time.monotonic(), 0))
                struck.append(pool.submit(self._strike, number, strike))
        for each in struck:
            each.result()

    def _strike(self, number, strike):
        machine = self.database if strike.machine == Database.name else self.nodes[strike.machine]
        with self._part_locks[strike.machine, strike.fault.part]:
            self.note(f"{strike.fault.name} {strike.machine} {strike.seconds:.1f} s")
            with strike.fault.cause(machine, random.Random(f"{self.seed} {number}")):
                time.sleep(strike.seconds)

    def note(self, fault):
        """Write a fault in the ledger, where it stands among the starts that it interrupted."""
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(f"fault {fault} at {time.strftime('%X')}\n")

    def fire(self, name, daemon=None):
        """Ask for a run, and return it. Return None if the request is not known to be accepted."""
        number = next(self._event_numbers)
        run = self._post(daemon or self.api.daemon, f"/jobs/{name}/run", {"vars": {"n": number}})
        if run:
            self.accepted_events.add(number)
        return run

    def _post_burst(self, daemon):
        cron = once_at(self.database.now() + 2)
        burst = [job(cron=cron, failover=n < 5) for n in range(BURST_SIZE)]
        self._accept(self._post(daemon, "/jobs", burst) or [])

    def _accept(self, jobs):
        self.accepted_jobs.update({each["id"]: each for each in jobs})

    def _post(self, daemon, path, body):
        """A call that gets no response may have been carried out, or not."""
        try:
            reply = daemon.request("POST", path, body)
        except (OSError, http.client.HTTPException):
            return None
        if reply.status in (201, 202):
            return reply.json
        if reply.status != 503:
            self.server_errors.append((reply.status, reply.body))
        return None

    def settle(self):
        """Let each minute job catch up and pause it, and then wait until all work has ended."""
        self.wait_until_healthy()
        self.over_at = self.database.now()
        for each in MINUTE_JOBS:
            path = f"/jobs/{each['name']}"
            until(lambda: at(self.api.get(path)["next"]) > self.over_at)
            self.api.ok("PATCH", path, {"paused": True})
        with suppress(AssertionError):  # What is left is judged.
            until(self._is_quiet, 90)

    def _is_quiet(self):
        time.sleep(1)
        states = ("waiting", "queued", "running")
        if any(self.api.get(f"/runs?state={state}&limit=1") for state in states):
            return False
        return not any(each["next"] for each in self.api.get("/jobs"))
