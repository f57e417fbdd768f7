"""The commands that start runs and flows, follow them and steer them."""

import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import click

from minutely.cli import assignments, following
from minutely.cli.tables import as_json, cell, show, wants_json
from minutely.errors import Refusal
from minutely.http.client import api

COLUMNS = ("id", "job", "name", "flow", "due", "state", "exit_code", "reason")
LIST_COLUMNS = (*COLUMNS[:-1], "cpu", "memory", "reason")
FLOW_COLUMNS = ("id", "job", "name", "due", "state", "ended")
RESTART_SECONDS = 60  # A command outlives a restart of the daemon, so following it must too.

group = click.Group()
force_option = click.option(
    "--force", is_flag=True, help="Start without waiting for the firings of the followed jobs."
)


@group.command()
@click.argument("job")
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    help="Give the run a variable. May be repeated.",
)
@click.option("--due", metavar="TIME", help="Run the firing that was due at this time.")
@force_option
@click.option(
    "--wait",
    "-w",
    is_flag=True,
    help="Print the output as it comes, and exit with the command's status.",
)
@as_json
def run(job: str, variables: tuple[str, ...], due: str | None, force: bool, wait: bool) -> None:
    """Run a job now."""
    body: dict[str, object] = {"vars": assignments.pairs(variables)}
    if due is not None:
        body["due"] = due
    if force:
        body["force"] = True
    started = api().call("POST", "jobs", job, "run", body=body)
    if not wait:
        show(started, COLUMNS)
        return
    api().patience_seconds = RESTART_SECONDS
    flow = following.follow_flow(started["flow"], prints_output=not wants_json())
    if wants_json():
        show(flow["runs"][0], COLUMNS)
    if flow["state"] != "succeeded":
        _exit_as_failed(flow["runs"])


def _exit_as_failed(steps: list[Any]) -> NoReturn:
    """Name the steps that failed, or else those that were skipped, and exit as the first did."""
    culprits = [step for step in steps if step["state"] not in ("succeeded", "skipped")]
    if not culprits:
        culprits = [step for step in steps if step["state"] == "skipped"]
    for step in culprits:
        message = f"minutely: {following.title(step)} {step['state']}: {cell(step['reason'])}"
        click.echo(message, err=True)
    sys.exit(culprits[0]["exit_code"] or 1)


@group.command()
@click.argument("job", required=False)
@click.option(
    "--run",
    "run_id",
    type=int,
    help="Print the output of the run with this id, in place of a JOB's.",
)
@click.option("--attempt", default=0, help="Print the output of this attempt, not of the latest.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
def logs(job: str | None, run_id: int | None, attempt: int, follow: bool) -> None:
    """Print the output of a job's latest run."""
    if (job is None) == (run_id is None):
        raise click.UsageError("name either a job, or a run with --run")
    if job is not None:
        run_id = _latest_run_id(job, follow)
    found = api().call("GET", "runs", run_id)
    attempt = attempt or found["attempt"]
    if follow:
        api().patience_seconds = RESTART_SECONDS
        following.follow_output(found, attempt)
    else:
        following.print_output(found, attempt)


def _latest_run_id(job: str, waits: bool) -> int:
    """The latest run that has started. With `waits`, one that is still to start counts too."""
    while True:
        for found in api().call("GET", "runs", job=job):
            if found["started"] or (waits and not found["ended"]):
                return int(found["id"])
        api().call("GET", "jobs", job)  # This fails if there is no such job, so none will start.
        if not waits:
            raise Refusal(f"{job} has not run yet; to wait for its first run, add --follow")
        time.sleep(0.5)


def history_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument and the options that `runs` and `flows` share."""
    parameters = [
        click.argument("job", required=False),
        click.option("--state", help="List only those in this state, such as failed."),
        click.option(
            "--date", metavar="YYYY-MM-DD", help="List only those that are for this date."
        ),
        click.option(
            "--since", metavar="TIME", help="List only those that ended at this time or later."
        ),
        click.option(
            "--until", metavar="TIME", help="List only those that ended before this time."
        ),
        click.option("--limit", default=20, show_default=True, help="How many to list at most."),
    ]
    for add_parameter in reversed(parameters):
        command = add_parameter(command)
    return command


@group.command()
@history_filters
@as_json
def runs(**filters: Any) -> None:
    """List runs, newest first."""
    found = api().call("GET", "runs", **filters)
    show(found, LIST_COLUMNS, [_with_usage(each) for each in found])


def _with_usage(run: dict[str, Any]) -> dict[str, Any]:
    """Add the CPU time and the peak memory, with their units. A call has neither."""
    row = run | {"cpu": None, "memory": None}
    if run["cpu_seconds"] is not None:
        row["cpu"] = f"{run['cpu_seconds']:.2f}s"
    if run["peak_memory"] is not None:
        row["memory"] = f"{run['peak_memory'] / 1e6:.1f}MB"
    return row


@group.command()
@history_filters
@as_json
def flows(**filters: Any) -> None:
    """List flows, newest first."""
    show(api().call("GET", "flows", **filters), FLOW_COLUMNS)


@group.command()
@click.argument("run", type=int)
@as_json
def cancel(run: int) -> None:
    """Cancel a run."""
    show(api().call("POST", "runs", run, "cancel"), COLUMNS)


@group.command()
@click.argument("run", type=int)
@force_option
@as_json
def retry(run: int, force: bool) -> None:
    """Give a run another attempt."""
    body = {"force": True} if force else None
    show(api().call("POST", "runs", run, "retry", body=body), COLUMNS)


# A negative priority looks like an option.
@group.command(context_settings={"ignore_unknown_options": True})
@click.argument("run", type=int)
@click.argument("priority", type=int)
@as_json
def priority(run: int, priority: int) -> None:
    """Set the priority of a run that has not started."""
    changed = api().call("PATCH", "runs", run, body={"priority": priority})
    show(changed, (*COLUMNS, "priority"))


@group.command()
@click.argument("action", type=click.Choice(["show", "pause", "resume", "cancel", "retry"]))
@click.argument("id", type=int)
@force_option
@as_json
def flow(action: str, id: int, force: bool) -> None:
    """Show, pause, resume, cancel or retry a flow."""
    if force and action != "retry":
        raise click.UsageError("--force can only be used with retry")
    if action == "show":
        found = api().call("GET", "flows", id)
    else:
        body = {"force": True} if force else None
        found = api().call("POST", "flows", id, action, body=body)
    if not wants_json():
        click.echo(f"flow {id}: {found['state']}")
    show(found, COLUMNS, found["runs"])


@group.command()
@click.argument("job")
@click.option(
    "--from", "start", required=True, metavar="TIME", help="The first date or time of the range."
)
@click.option(
    "--to", "end", required=True, metavar="TIME", help="The last date or time of the range."
)
@force_option
@as_json
def backfill(job: str, start: str, end: str, force: bool) -> None:
    """Run a job for each of its due times in a past range."""
    body: dict[str, object] = {"from": start, "to": end}
    if force:
        body["force"] = True
    show(api().call("POST", "jobs", job, "backfill", body=body), COLUMNS)
