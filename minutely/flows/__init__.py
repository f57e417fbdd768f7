"""Workflows: jobs that follow others, with conditions and variables."""

from minutely.core.service import Service
from minutely.flows import gates, graph, joins, records, routes, steps


def plug(service: Service) -> None:
    service.store.planner = steps.plan
    service.listen("saved", graph.link)
    service.listen("deleted", graph.unlink)
    service.listen("relinked", gates.check)
    service.listen("relinked", joins.check)
    service.listen("succeeded", gates.hear)
    service.listen("succeeded", joins.hear)
    service.listen("settled", joins.check_below)
    service.listen("ended", steps.advance)
    service.listen("settled", steps.free_busy)
    for topic in ("waiting", "queued", "ended"):
        service.listen(topic, records.begin)
    service.listen("settled", records.end)
    service.listen("reopened", records.reopen)
    service.blueprints.append(routes.routes)
