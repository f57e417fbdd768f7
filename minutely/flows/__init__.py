"""Workflows: jobs that follow others. They are part of the engine, and stand on the core.

Jobs that `after` joins within one flow are steps:
    graph.py checks the links, steps.py runs the steps, and branches.py decides which of them run.
A job that follows jobs of other flows needs a period of each:
    timetable.py says which firings a job has, and needs.py which of them a run needs.
    ledger.py records which are done, and standing.py compares the two.
    periods.py holds a run back until all is done, and followers.py passes each result on.
    repeats.py forgets the results of due times that come again when the clock is set back.
steering.py has what people do to runs and flows.
"""

from functools import partial

from minutely.core.service import Service
from minutely.flows import followers, graph, ledger, periods, records, repeats, steps
from minutely.store import events
from minutely.store.database import Store
from minutely.store.rows import UNCONVERTED_PERIODS


def plug(service: Service) -> None:
    store = service.store
    store.wait_for_periods = periods.hold
    store.planner = steps.plan
    store.subscribe(events.JOB_SAVED, graph.link)
    store.subscribe(events.JOB_DELETED, graph.unlink)
    store.subscribe(events.CLOCK_SET_BACK, graph.follow_clock_back)
    store.subscribe(events.CLOCK_SET_BACK, repeats.forget_results)

    store.subscribe(events.RUN_ENDED, steps.advance)
    store.subscribe(events.RUN_ENDED, steps.free_busy)
    store.subscribe(events.RUN_RECLAIMED, steps.wait_again)

    store.subscribe(events.FIRING_CREATED, ledger.note_begun)
    store.subscribe(events.RUN_REOPENED, ledger.note_reopened)
    store.subscribe(events.RUN_ENDED, followers.pass_on)
    store.subscribe(events.FLOWS_PRUNED, ledger.prune)

    store.subscribe(events.FIRING_CREATED, records.begin)
    store.subscribe(events.RUN_ENDED, records.end)
    store.subscribe(events.RUN_REOPENED, records.reopen)
    store.subscribe(events.RUN_RECLAIMED, records.keep_pauses)
    store.subscribe(events.FLOWS_PRUNED, records.prune)

    # This comes before any file is loaded, since a file may edit the jobs.
    service.start_steps.insert(0, partial(_finish_upgrade, store))


def _finish_upgrade(store: Store) -> None:
    with store.read() as db:
        if UNCONVERTED_PERIODS not in db.meta.counters:
            return
    from minutely.flows import upgrade  # Most daemons never need this.

    with store.write() as db:
        if db.meta.counters.pop(UNCONVERTED_PERIODS, None):
            upgrade.convert(db)
