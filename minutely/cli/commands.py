"""The `minutely` command, and the commands that are about the daemon as a whole."""

import sys
from pathlib import Path

import click

from minutely.cli import jobs, runs
from minutely.cli.backup import backup
from minutely.cli.tables import as_json, show
from minutely.errors import Explained
from minutely.http.client import api
from minutely.settings import DEFAULT_BIND, default_data

NODE_COLUMNS = (
    "name",
    "alive",
    "enabled",
    "leader",
    "cpu",
    "memory",
    "running",
    "draining",
    "labels",
)


def _read_folder(context: click.Context, option: click.Parameter, path: str) -> Path:
    """An empty path, as from an unset shell variable, would mean the current folder."""
    if not path:
        raise click.BadParameter("it is empty; give the daemon's data folder")
    return Path(path)


data_folder = click.option(
    "--data",
    envvar="MINUTELY_DATA",
    type=click.Path(),
    default=default_data,
    callback=_read_folder,
    help="The daemon's data folder, which holds its database and its generated token.",
)


@click.group(
    commands={**jobs.group.commands, **runs.group.commands, "backup": backup},
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--url",
    envvar=["MINUTELY_URL", "MINUTELY_BIND"],
    default=DEFAULT_BIND,
    help="The daemon's address.",
)
@data_folder
@click.version_option(package_name="minutely")
def cli(url: str, data: Path) -> None:
    """A minimal HTTP cron daemon. JOB is a job's id or its name."""
    if not url:
        raise click.UsageError("--url is empty; give one such as http://localhost:9092")


@cli.command()
@click.option(
    "--limit",
    type=(str, int),
    metavar="GROUP N",
    help="Let at most N runs of this group run at once.",
)
@click.option("--forget", metavar="GROUP", help="Reset this group's limit to the default of 1.")
@as_json
def groups(limit: tuple[str, int] | None, forget: str | None) -> None:
    """List the groups, or set a group's limit."""
    if limit is not None:
        name, number = limit
        api().call("PUT", "groups", name, body={"limit": number})
    if forget is not None:
        api().call("DELETE", "groups", forget)
    show(api().call("GET", "groups"), ("name", "limit", "running", "queued"))


@cli.command()
@click.option("--enable", metavar="NAME", help="Let this node start runs again.")
@click.option(
    "--disable", metavar="NAME", help="Let this node finish its runs, and start no others."
)
@as_json
def nodes(enable: str | None, disable: str | None) -> None:
    """List the nodes, or enable or disable one."""
    if enable is not None and enable == disable:
        raise click.UsageError("--enable and --disable name the same node; leave one out")
    if enable is not None:
        api().call("PATCH", "nodes", enable, body={"enabled": True})
    if disable is not None:
        api().call("PATCH", "nodes", disable, body={"enabled": False})
    show(api().call("GET", "nodes"), NODE_COLUMNS)


@cli.command()
@click.option("--timezone", help="The time zone that says when a day begins.")
@as_json
def stats(timezone: str | None) -> None:
    """Count today's and yesterday's runs and flows."""
    response = api().call("GET", "stats", timezone=timezone)
    rows = []
    for kind, key in (("runs", "states"), ("flows", "flows")):
        today = response["today"][key]
        yesterday = response["yesterday"][key]
        for state in sorted({*today, *yesterday}):
            counts = {"today": today.get(state, 0), "yesterday": yesterday.get(state, 0)}
            rows.append({"of": kind, "state": state, **counts})
    show(response, ("of", "state", "today", "yesterday"), rows)


def main() -> None:
    try:
        cli(prog_name="minutely")
    except Explained as error:
        sys.exit(f"minutely: {error}")
