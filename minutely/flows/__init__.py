"""Workflows: jobs that follow others, with conditions and variables."""

from minutely.core.service import Service
from minutely.flows import graph, records, routes, steps, waits


def plug(service: Service) -> None:
    service.store.planner = steps.plan
    service.listen("saved", graph.link)
    service.listen("deleted", graph.unlink)
    service.listen("relinked", waits.check_again)
    service.listen("succeeded", waits.pass_on)
    service.listen("ended", steps.advance)
    service.listen("settled", steps.free_busy)
    for topic in ("waiting", "queued", "ended"):
        service.listen(topic, records.begin)
    service.listen("settled", records.end)
    service.listen("reopened", records.reopen)
    service.blueprints.append(routes.routes)
