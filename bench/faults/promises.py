"""The promises. Each check yields one sentence for each breach that it finds."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from harness import at

from bench.faults.health import SECONDS_TO_SAY_SO, Observation
from bench.faults.jobs import CANNOT_FORK, Ledger, all_runs
from bench.faults.trial import Trial

MAX_FAILOVERS = 10


@dataclass
class Evidence:
    trial: Trial
    jobs: dict[int, dict]
    runs: list[dict]
    ledger: Ledger
    observations: list[Observation]

    @classmethod
    def gather(cls, trial, observations):
        jobs = {job["id"]: job for job in trial.api.get("/jobs")}
        return cls(trial, jobs, all_runs(trial.api), Ledger(trial.folder / "ledger"), observations)


def lost_work(evidence):
    yield from lost_jobs(evidence)
    yield from lost_events(evidence)
    for run in evidence.runs:
        if run["state"] == "succeeded":
            if not evidence.ledger.ends[run["id"]]:
                yield f"run {run['id']} is said to have succeeded, but its command did not finish"
        elif run["ended"] and not is_excused(evidence, run):
            yield f"run {run['id']} ended as {run['state']}: {run['reason']}"


def lost_jobs(evidence):
    for id, accepted in evidence.trial.accepted_jobs.items():
        if id not in evidence.jobs or evidence.jobs[id]["cron"] != accepted["cron"]:
            yield f"job {id} was accepted and is gone"


def lost_events(evidence):
    firsts = [run for run in evidence.runs if run["id"] == run["flow"]]
    recorded = Counter(run["vars"]["n"] for run in firsts if run["trigger"] == "manual")
    for number in evidence.trial.accepted_events - recorded.keys():
        yield f"event {number} was accepted and has no run"
    for number, count in recorded.items():
        if count > 1:
            yield f"event {number} has {count} runs"


def is_excused(evidence, run):
    """Whether the faults may rightly have kept this run from succeeding."""
    if run["state"] == "lost":
        return not evidence.jobs[run["job"]]["failover"] or run["attempt"] >= MAX_FAILOVERS
    if run["exit_code"] == CANNOT_FORK:  # The command had started, and then met the limit itself.
        return evidence.trial.nodes[run["node"]].has_been_limited
    return run["cause"] == "blocked"


def wrong_firings(evidence):
    dues = defaultdict(list)
    for run in evidence.runs:
        dues[run["job"]].append(at(run["due"]))
    for id, job in evidence.jobs.items():
        found = sorted(dues[id])
        if found != expected_firings(evidence.trial, job, found):
            yield f"job {id}, with the schedule {job['cron']}, has the firings {found}"
    known = {run["id"] for run in evidence.runs}
    for (id, *firing), ids in evidence.ledger.firings.items():
        if len(ids) > evidence.jobs[int(id)]["shards"] or not ids <= known:
            yield f"the firing {firing} of job {id} started as the runs {sorted(ids)}"


def expected_firings(trial, job, found):
    cron = job["cron"] or "@manual"
    if cron == "@manual":
        return found
    if cron.startswith("@at "):
        return [at(cron.removeprefix("@at "))]
    # A clock that is set back can add a firing before the first that the job was told of.
    first = min([at(trial.accepted_jobs[job["id"]]["next"]), *found])
    last = max([trial.over_at, *found])
    return list(range(int(first), int(last) + 1, 60))


def double_starts(evidence):
    for run in evidence.runs:
        count = len(evidence.ledger.starts[run["id"]])
        allowed = run["attempt"] if evidence.jobs[run["job"]]["failover"] else 1
        if count > allowed:
            yield f"run {run['id']} started {count} times in {run['attempt']} attempts"


def copies(evidence):
    for id in evidence.ledger.besides:
        yield f"run {id} started beside its copy"


def stuck_flows(evidence):
    flows = defaultdict(lambda: defaultdict(list))
    for run in evidence.runs:
        flows[run["flow"]][run["name"]].append(run)
        if not run["ended"]:
            yield f"run {run['id']} is left {run['state']}: {run['reason']}"
    for id, steps in flows.items():
        if "extract" not in steps:
            continue
        if not any(run["started"] for run in steps["tidy"]):
            yield f"flow {id} never got to its last step"
        if loaded_too_early(steps, evidence.ledger):
            yield f"flow {id} loaded before all its input was there"


def loaded_too_early(steps, ledger):
    """Whether `load` started before the three shards of `left`, and `right`, had all ended."""
    parents = steps["left"] + steps["right"]
    ends = [min(ledger.ends[run["id"]]) for run in parents if ledger.ends[run["id"]]]
    starts = [place for run in steps["load"] for place in ledger.starts[run["id"]]]
    return bool(starts) and (len(ends) != 4 or min(starts) < max(ends))


def silences(evidence):
    for observation in evidence.observations:
        if observation.missing_signs:
            yield f"{observation}; not named by {', '.join(observation.missing_signs)}"


def internal_errors(evidence):
    for error in evidence.trial.server_errors:
        yield f"a call got {error}"
    for node in evidence.trial.nodes.values():
        log = node.daemon.log
        count = log.count("internal error") + log.count("Traceback")
        if count:
            yield f"{node.daemon.log_path.name} has {count} internal errors"


PROMISES = {
    "no accepted job is lost": lost_work,
    "each firing is recorded once": wrong_firings,
    "no command starts twice unless it asked to": double_starts,
    "no failover command runs beside its copy": copies,
    "no flow is left waiting": stuck_flows,
    f"stuck work is reported within {SECONDS_TO_SAY_SO} s, with its cause": silences,
    "no fault is met with an internal error": internal_errors,
}
