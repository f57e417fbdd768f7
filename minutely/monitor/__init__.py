"""Alerts, pings, statistics and metrics.

An alert goes this way: an event -> alerts.py -> outbox.py -> delivery.py -> receivers.py.
Only the alerts about the daemon's own health go past the database, from health.py.
"""

from minutely.core.service import Service
from minutely.http.signing import Signer, configured_signer
from minutely.monitor import checks, queries, stats, through_apprise
from minutely.monitor.alerts import Alerts
from minutely.monitor.deadlines import Deadlines
from minutely.monitor.delivery import DeliveryWorker
from minutely.monitor.health import HealthAlerts
from minutely.monitor.joins import JoinDeadlines
from minutely.monitor.late import QueueWatch
from minutely.monitor.outbox import Outbox
from minutely.monitor.pings import Pings
from minutely.monitor.routes import routes
from minutely.monitor.running import RunningWatch
from minutely.monitor.silent_joins import SilentJoins
from minutely.store import events
from minutely.store.session import Session


def plug(service: Service) -> None:
    for url in service.settings.notify:
        checks.check_receiver(url)
    service.blueprints.append(routes)
    store = service.store
    store.subscribe(events.RUN_ENDED, stats.count_runs)
    store.subscribe(events.RUN_REOPENED, stats.take_back_runs)
    store.subscribe(events.FLOW_RESULT, stats.count_flows)
    store.subscribe(events.PROJECT_PURGED, stats.forget_projects)
    store.subscribe(events.CLOCK_SET_BACK, _follow_clock)

    signer = configured_signer()
    delivery = DeliveryWorker(store, signer)
    outbox = Outbox(delivery.wake)
    _plug_alerts(service, outbox)
    _plug_pings(service, outbox)
    # A lone daemon that runs nothing may be a restored copy, whose alerts would be false.
    if service.settings.max_running or store.is_shared:
        _plug_senders(service, delivery, signer)


def _plug_alerts(service: Service, outbox: Outbox) -> None:
    alerts = Alerts(service, outbox)
    service.store.subscribe(events.JOB_SAVED, alerts.on_jobs_saved)
    service.store.subscribe(events.ATTEMPT_ENDED, alerts.on_attempts_ended)
    service.store.subscribe(events.RUN_ENDED, alerts.on_runs_ended)
    service.store.subscribe(events.FIRING_SUCCEEDED, alerts.on_firings_succeeded)
    service.store.subscribe(events.NOTICE, alerts.on_notices)
    service.every(1, RunningWatch(service, alerts).check)
    service.every(2, QueueWatch(service, outbox).check)
    service.store.subscribe(events.JOB_PURGED, alerts.on_jobs_purged)
    service.every(600, alerts.tidy)
    _plug_deadlines(service, alerts)
    silent_joins = SilentJoins(service, alerts)
    service.store.subscribe(events.CLOCK_SET_BACK, silent_joins.on_clock_set_back)
    service.every(1, silent_joins.check)


def _plug_deadlines(service: Service, alerts: Alerts) -> None:
    joins = JoinDeadlines(service, alerts)
    service.store.subscribe(events.JOB_SAVED, joins.on_jobs_saved)
    service.store.subscribe(events.CLOCK_SET_BACK, joins.on_clock_set_back)

    deadlines = Deadlines(service, alerts)
    service.store.subscribe(events.JOB_SAVED, deadlines.on_jobs_saved)
    service.store.subscribe(events.FIRING_CREATED, deadlines.on_firings_created)
    service.store.subscribe(events.RUN_REOPENED, deadlines.on_runs_reopened)
    service.store.subscribe(events.RUN_RECLAIMED, deadlines.on_runs_reopened)
    service.store.subscribe(events.RUN_ENDED, deadlines.on_runs_ended)
    service.store.subscribe(events.CLOCK_SET_BACK, deadlines.on_clock_set_back)

    def check_deadlines() -> None:
        deadlines.check()
        joins.check()

    service.every(1, check_deadlines)


def _plug_pings(service: Service, outbox: Outbox) -> None:
    pings = Pings(outbox)
    service.store.subscribe(events.RUN_STARTED, pings.on_runs_started)
    service.store.subscribe(events.RUN_ENDED, pings.on_runs_ended)
    service.store.subscribe(events.FIRING_SUCCEEDED, pings.on_firings_succeeded)


def _plug_senders(service: Service, delivery: DeliveryWorker, signer: Signer) -> None:
    through_apprise.capture_its_log()
    service.start_steps.append(delivery.start)
    service.stop_steps.append(delivery.finish)
    service.every(1, delivery.wake)
    for url in service.settings.notify:
        health_alerts = HealthAlerts(service.settings, url, signer)
        service.health.listeners.append(health_alerts.on_change)
        # This goes first, since any other step of the start may be what is stuck.
        service.start_steps.insert(0, health_alerts.start)
        service.stop_steps.append(health_alerts.finish)


def _follow_clock(db: Session, steps: list[float]) -> None:
    """The clock was ahead. No alert must wait until it gets there again."""
    queries.make_all_alerts_due(db)
    stats.forget_the_future(db)
