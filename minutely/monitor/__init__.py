"""Alerts, pings, statistics and metrics."""

import logging

from minutely.core.service import Service
from minutely.monitor import checks, stats
from minutely.monitor.alerts import Alerts, forget_quiet_hours
from minutely.monitor.delivery import DeliveryWorker
from minutely.monitor.routes import routes
from minutely.store import events
from minutely.store.session import Session


def plug(service: Service) -> None:
    for url in service.settings.notify:
        checks.check_receiver(url)
    service.blueprints.append(routes)
    service.store.subscribe(events.RUN_ENDED, stats.count_runs)
    service.store.subscribe(events.RUN_REOPENED, stats.take_back_runs)
    service.store.subscribe(events.FLOW_RESULT, stats.count_flows)

    logging.getLogger(
        "apprise"
    ).propagate = False  # Its warnings may quote a URL, which is a secret.
    courier = DeliveryWorker(service)
    alerts = Alerts(service, courier.wake)
    service.store.subscribe(events.JOB_SAVED, forget_quiet_hours)
    service.store.subscribe(events.RUN_STARTED, alerts.on_start)
    service.store.subscribe(events.ATTEMPT_ENDED, alerts.on_attempt_end)
    service.store.subscribe(events.RUN_ENDED, alerts.on_end)
    service.store.subscribe(events.FIRING_SUCCEEDED, alerts.on_success)
    service.store.subscribe(events.NOTICE, alerts.on_other_news)
    service.store.subscribe(events.CLOCK_SET_BACK, follow_clock)

    def look_around() -> None:
        alerts.look_at_running()
        courier.dispatch()

    service.every(1, look_around)
    service.stop_steps.append(courier.finish)


def follow_clock(db: Session, steps: list[float]) -> None:
    """The clock was ahead. No alert waits for that time, and no day starts with counts."""
    db.change("UPDATE alerts SET next_try_at = 0")
    db.change("DELETE FROM tallies WHERE slot > ?", int(db.now + 86400) // stats.SLOT_SECONDS)
