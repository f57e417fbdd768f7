"""Alerts, pings, statistics and metrics."""

import logging
from functools import partial

from minutely.core.service import Service
from minutely.monitor import stats
from minutely.monitor.alerts import Alerts, forget_quiet_hours
from minutely.monitor.delivery import Courier
from minutely.monitor.routes import routes
from minutely.store.session import Session


def plug(service: Service) -> None:
    service.blueprints.append(routes)
    service.listen("ended", stats.count_runs)
    service.listen("reopened", stats.take_back_runs)
    service.listen("flow_ended", partial(stats.count_flows, step=1))
    service.listen("flow_reopened", partial(stats.count_flows, step=-1))

    logging.getLogger(
        "apprise"
    ).propagate = False  # Its warnings may quote a URL, which is a secret.
    courier = Courier(service)
    alerts = Alerts(service, courier.wake)
    service.listen("saved", forget_quiet_hours)
    service.listen("running", alerts.on_start)
    service.listen("attempt_ended", alerts.on_attempt_end)
    service.listen("ended", alerts.on_end)
    service.listen("succeeded", alerts.on_success)
    service.listen("trouble", partial(alerts.on_other_news, is_over=False))
    service.listen("recovered", partial(alerts.on_other_news, is_over=True))
    service.listen("clock_set_back", follow_clock)

    def look_around() -> None:
        alerts.look_at_running()
        courier.dispatch()

    service.repeat(1, look_around)
    service.stop_steps.append(courier.finish)


def follow_clock(db: Session, steps: list[float]) -> None:
    """The clock was ahead. No alert waits for that time, and no day starts with counts."""
    db.change("UPDATE alerts SET turn = 0")
    db.change("DELETE FROM tallies WHERE slot > ?", int(db.now + 86400) // stats.SLOT_SECONDS)
