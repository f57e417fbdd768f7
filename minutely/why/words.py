"""Changes and times in words."""

from datetime import UTC, datetime, tzinfo

from minutely.errors import Refusal
from minutely.schedule import times
from minutely.why.rows import Action, Change

MAX_FIELDS_NAMED = 10
PHRASES: dict[Action, str] = {
    "created": "created {name}",
    "edited": "edited {name}",
    "paused": "paused {name}",
    "resumed": "resumed {name}",
    "deleted": "deleted {name}",
    "unloaded": "unloaded {name}",
    "loaded": "loaded {name} again",
    "run_requested": "asked for run {run} of {name}",
    "backfilled": "backfilled {name}",
    "run_cancelled": "cancelled run {run} of {name}",
    "run_retried": "retried run {run} of {name}",
    "run_prioritized": "set the priority of run {run} of {name}",
    "flow_paused": "paused flow {run} of {name}",
    "flow_resumed": "resumed flow {run} of {name}",
    "flow_cancelled": "cancelled flow {run} of {name}",
    "flow_retried": "retried flow {run} of {name}",
    "group_limited": "set the limit of group {name}",
    "group_forgotten": "removed the limit of group {name}",
    "node_enabled": "enabled node {name}",
    "node_disabled": "disabled node {name}",
    "node_forgotten": "removed node {name}",
}


def of_change(change: Change) -> str:
    """What was done, as in "edited report: cron, retries"."""
    phrase = PHRASES[change.action].format(name=change.name or f"job {change.job}", run=change.run)
    edited = [name for name in change.fields or () if name != "paused"]
    if not edited or change.action not in ("edited", "paused", "resumed"):
        return phrase
    if change.action != "edited":
        phrase += ", and edited it"
    return f"{phrase}: {listed(edited, MAX_FIELDS_NAMED)}"


def listed(names: list[str], limit: int) -> str:
    shown = ", ".join(names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def of_time(moment: float, zone_name: str) -> str:
    """As in "2030-01-03 07:00 CET". The seconds are there unless they are 0."""
    zone: tzinfo
    try:
        zone = times.zone(zone_name)
    except Refusal:  # The zone's file has been removed.
        zone = UTC
    local = datetime.fromtimestamp(moment, zone)
    return local.strftime("%Y-%m-%d %H:%M:%S %Z" if local.second else "%Y-%m-%d %H:%M %Z")
