"""Workflows: jobs that follow others, with conditions and variables."""

from minutely.core.service import Service
from minutely.flows import gates, graph, joins, records, routes, steps, waits
from minutely.store.rows import Edge, Run
from minutely.store.session import Session


def plug(service: Service) -> None:
    service.store.planner = steps.plan
    service.listen("saved", graph.link)
    service.listen("deleted", graph.unlink)
    service.listen("relinked", gates.check)
    service.listen("relinked", joins.check)
    service.listen("succeeded", pass_on)
    service.listen("settled", joins.check_below)
    service.listen("ended", steps.advance)
    service.listen("reclaimed", steps.wait_again)
    service.listen("settled", steps.free_busy)
    for topic in ("waiting", "queued", "ended"):
        service.listen(topic, records.begin)
    service.listen("settled", records.end)
    service.listen("reopened", joins.refuse_half_sets)
    service.listen("reopened", records.reopen)
    service.listen("reclaimed", records.keep_pauses)
    service.blueprints.append(routes.routes)


def pass_on(db: Session, succeeded: list[Run]) -> None:
    news = waits.with_followers(db, succeeded)
    gates.check(db, [[job.id for _, job in news[Edge.GATE]]])
    joins.hear(db, news[Edge.JOIN])
