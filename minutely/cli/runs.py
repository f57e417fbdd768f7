"""The commands that start runs and flows, follow them and steer them."""

import sys
import time
from typing import Any

import click

from minutely.cli.jobs import pairs
from minutely.cli.tables import as_json, cell, show, wants_json
from minutely.errors import Refusal
from minutely.http.client import api

COLUMNS = ("id", "job", "name", "flow", "due", "state", "exit_code", "reason")
RESTART_SECONDS = 60  # A command goes on through a restart of the daemon, and so does following it.

group = click.Group()


@group.command()
@click.argument("job")
@click.option("--var", "variables", multiple=True, metavar="NAME=VALUE")
@click.option(
    "--wait", "-w", is_flag=True, help="Print the output of each step, and exit with its status."
)
@as_json
def run(job: str, variables: tuple[str, ...], wait: bool) -> None:
    """Run a job now."""
    started = api().call("POST", "jobs", job, "run", body={"vars": pairs(variables)})
    if not wait:
        return show(started, COLUMNS)
    api().patience_seconds = RESTART_SECONDS
    flow = follow_flow(started["flow"])
    if wants_json():
        show(flow["runs"][0], COLUMNS)
    if flow["state"] != "succeeded":
        failed = [step for step in flow["runs"] if step["state"] not in ("succeeded", "skipped")]
        failed = failed or [step for step in flow["runs"] if step["state"] == "skipped"]
        for step in failed:
            click.echo(f"minutely: {title(step)} {step['state']}: {cell(step['reason'])}", err=True)
        sys.exit(failed[0]["exit_code"] or 1)


@group.command()
@click.argument("job", required=False)
@click.option("--run", "run_id", type=int, help="This run, in place of the job's latest.")
@click.option("--attempt", default=0, help="This attempt, in place of the latest.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the run ends.")
def logs(job: str | None, run_id: int | None, attempt: int, follow: bool) -> None:
    """Print the output of a job's latest run."""
    if bool(job) == bool(run_id):
        raise click.UsageError("name either a job, or a run with --run")
    while not run_id:
        latest = api().call("GET", "runs", job=api().call("GET", "jobs", job)["id"])
        run_id = next(
            (each["id"] for each in latest if each["started"] or (follow and not each["ended"])),
            None,
        )
        if not run_id and not follow:
            raise Refusal(f"{job} has not run yet; --follow waits for it")
        time.sleep(0 if run_id else 0.5)
    found = api().call("GET", "runs", run_id)
    api().patience_seconds = RESTART_SECONDS if follow else 0
    print_output(found, attempt, follow)


def add_listing(kind: str, columns: tuple[str, ...]) -> None:
    @group.command(kind, help=f"List {kind}, newest first.")
    @click.argument("job", required=False)
    @click.option("--state")
    @click.option("--since", metavar="TIME", help="Those that ended then or later.")
    @click.option("--until", metavar="TIME", help="Those that ended before then.")
    @click.option("--limit", default=20, show_default=True)
    @as_json
    def listing(**filters: Any) -> None:
        show(api().call("GET", kind, **filters), columns)


def add_action(action: str, summary: str) -> None:
    @group.command(action, help=summary)
    @click.argument("run", type=int)
    @as_json
    def act(run: int) -> None:
        show(api().call("POST", "runs", run, action), COLUMNS)


add_listing("runs", COLUMNS)
add_listing("flows", ("id", "job", "name", "due", "state", "ended"))
add_action("cancel", "Cancel a run.")
add_action("retry", "Give a run another attempt.")


@group.command(context_settings={"ignore_unknown_options": True})
@click.argument("run", type=int)
@click.argument("priority", type=int)
@as_json
def priority(run: int, priority: int) -> None:
    """Set the priority of a queued run."""
    show(api().call("PATCH", "runs", run, body={"priority": priority}), (*COLUMNS, "priority"))


@group.command()
@click.argument("action", type=click.Choice(["show", "pause", "resume", "cancel", "retry"]))
@click.argument("id", type=int)
@as_json
def flow(action: str, id: int) -> None:
    """Show or steer a flow."""
    found = (
        api().call("GET", "flows", id)
        if action == "show"
        else api().call("POST", "flows", id, action)
    )
    if not wants_json():
        click.echo(f"flow {id}: {found['state']}")
    show(found, COLUMNS, found["runs"])


@group.command()
@click.argument("job")
@click.option("--from", "start", required=True, metavar="TIME")
@click.option("--to", required=True, metavar="TIME")
@as_json
def backfill(job: str, start: str, to: str) -> None:
    """Run a job for each of its times in a period."""
    show(api().call("POST", "jobs", job, "backfill", body={"from": start, "to": to}), COLUMNS)


def follow_flow(flow_id: int) -> Any:
    """Print one step after another, in the order in which they began. A lone job gets no heading."""
    shown, pause = set(), 0.005
    while True:
        flow = api().call("GET", "flows", flow_id)
        begun = [
            step
            for step in flow["runs"]
            if step["id"] not in shown and (step["started"] or step["ended"])
        ]
        for step in (
            [] if wants_json() else sorted(begun, key=lambda step: step["started"] or step["ended"])
        ):
            shown.add(step["id"])
            if is_workflow := len(flow["runs"]) > 1:
                verdict = "" if step["started"] else f" {step['state']}: {cell(step['reason'])}"
                click.echo(f"== {title(step)}{verdict}")
            if not print_output(step, attempt=1, follow=True).endswith(b"\n") and is_workflow:
                click.echo()
        if all(step["ended"] for step in flow["runs"]):
            return flow
        time.sleep(pause := min(2 * pause, 0.25))


def print_output(run: Any, attempt: int, follow: bool) -> bytes:
    """From this attempt on, or with 0 from the latest. Returns the last piece."""
    offset, last, pause = 0, b"\n", 0.0
    while True:
        attempt = attempt or run["attempt"]
        content, response = api().fetch(
            "GET", "runs", run["id"], "output", offset=offset, attempt=attempt
        )
        offset, last = int(response.getheader("X-Next-Offset", "0")), content or last
        click.echo(content, nl=False)
        if follow and attempt < run["attempt"]:
            attempt, offset = attempt + 1, 0
        elif run["ended"] or not follow:
            return last
        time.sleep(pause)  # None at first, since the run may have ended since it was read.
        pause = min(2 * pause + 0.005, 0.25)
        run = api().call(
            "GET", "runs", run["id"]
        )  # Before the output, so that none can come after the end.


def title(step: Any) -> str:
    return f"{cell(step['name'] or 'job ' + str(step['job']))} (run {step['id']})"
