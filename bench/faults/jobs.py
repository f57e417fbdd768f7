"""The jobs that make the load. Each writes to one file, the ledger, as it starts and ends."""

from collections import defaultdict
from datetime import UTC, datetime

from harness import lines

NODE_NAMES = "abc"
START = 'echo "start $MINUTELY_RUN $MINUTELY_JOB $MINUTELY_DUE $MINUTELY_VAR_n" >> ledger'
END = 'echo "end $MINUTELY_RUN" >> ledger'
# Every process of an attempt holds this lock, so a copy that starts beside one cannot take it.
ALONE = 'exec 9> locks/$MINUTELY_RUN; flock -n 9 || echo "beside $MINUTELY_RUN" >> ledger'
# This prints 170 KB at once, and then ten lines a second.
TALK = "seq -f %079g 2125; for n in $(seq 40); do echo line $n; sleep 0.1; done"
CANNOT_FORK = 2  # The shell's exit status under a process limit. Nothing else here exits with it.


def job(work=None, **fields):
    steps = [START, work, END] if work else [START, END]
    if fields.get("failover"):
        steps = ["trap '' TERM", ALONE, *steps]
    return {"exec": "; ".join(steps), "overlap": "allow", "env": {"LD_PRELOAD": ""}} | fields


def once_at(moment):
    return f"@at {datetime.fromtimestamp(int(moment), UTC).isoformat()}"


def jobs_of_node(name):
    """The jobs by which a fault gives work to one node."""
    here = {"cron": "@manual", "nodes": [name]}
    return [
        job(name=f"probe-{name}", **here),
        job("sleep 5", name=f"anchor-{name}", **here),
        job(TALK, name=f"talk-{name}", shards=50, **here),
    ]


MINUTE_JOBS = [job(name=f"minute-{n}", cron=f"{n * 6} * * * * ?", catchup="all") for n in range(10)]
STANDING_JOBS = [
    job(name="extract", cron="@manual"),
    job("sleep 0.5", name="left", after=["extract"], shards=3),
    job("sleep 1", name="right", after=["extract"], failover=True),
    job(name="load", after=["left", "right"]),
    job(name="tidy", after=["load"], on="always"),
    job("sleep 15", name="guarded", cron="@manual", failover=True),
    job("sleep 5", name="long", cron="@manual"),
    *MINUTE_JOBS,
    *(each for name in NODE_NAMES for each in jobs_of_node(name)),
]


class Ledger:
    """What the commands wrote. `starts` and `ends` give the numbers of each run's lines."""

    def __init__(self, path):
        self.starts = defaultdict(list)
        self.ends = defaultdict(list)
        self.besides = []  # The runs that started beside a copy.
        self.firings = defaultdict(set)  # The runs that started, by job, due time and event.
        for place, line in enumerate(lines(path)):
            word, run, *firing = line.split()
            if word == "start":
                self.starts[int(run)].append(place)
                self.firings[tuple(firing)].add(int(run))
            elif word == "end":
                self.ends[int(run)].append(place)
            elif word == "beside":
                self.besides.append(int(run))


def all_runs(daemon):
    """Oldest first."""
    runs = []
    page = daemon.get("/runs?limit=10000")
    while page:
        runs += page
        page = daemon.get(f"/runs?limit=10000&before={page[-1]['id']}")
    return runs[::-1]
