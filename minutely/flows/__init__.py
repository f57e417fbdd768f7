"""Workflows: jobs that follow others, with conditions and variables."""

from minutely.core.service import Service
from minutely.flows import gates, graph, joins, records, routes, steps, waits
from minutely.store import events
from minutely.store.rows import Edge, Run
from minutely.store.session import Session


def plug(service: Service) -> None:
    service.store.planner = steps.plan
    service.store.subscribe(events.JOB_SAVED, graph.link)
    service.store.subscribe(events.JOB_DELETED, graph.unlink)
    service.store.subscribe(events.FIRING_SUCCEEDED, pass_on)
    service.store.subscribe(events.RUN_ENDED, steps.advance)
    service.store.subscribe(events.RUN_ENDED, joins.check_below)
    service.store.subscribe(events.RUN_RECLAIMED, steps.wait_again)
    service.store.subscribe(events.RUN_ENDED, steps.free_busy)
    service.store.subscribe(events.FIRING_CREATED, records.begin)
    service.store.subscribe(events.RUN_ENDED, records.end)
    service.store.subscribe(events.RUN_REOPENED, joins.refuse_half_sets)
    service.store.subscribe(events.RUN_REOPENED, records.reopen)
    service.store.subscribe(events.RUN_RECLAIMED, records.keep_pauses)
    service.blueprints.append(routes.routes)


def pass_on(db: Session, succeeded: list[Run]) -> None:
    news = waits.with_followers(db, succeeded)
    gates.check(db, [[job.id for _, job in news[Edge.GATE]]])
    joins.hear(db, news[Edge.JOIN])
