"""The `minutely` command, and the commands that are about the daemon as a whole."""

import os
import re
import sys
from contextlib import closing
from pathlib import Path

import click
from click.core import ParameterSource

from minutely.cli import jobs, runs
from minutely.cli.tables import as_json, show
from minutely.errors import Explained, Refusal
from minutely.http.client import api
from minutely.keeper.messages import folder_id
from minutely.settings import DEFAULT_BIND, default_data

HELP = ["-h", "--help"]
DAEMONS_FILE = re.compile(r"token|minutely\.(db|lock|keeper|spare|loaded-.*)|.*-wal|.*-shm")
data_folder = click.option(
    "--data",
    envvar="MINUTELY_DATA",
    type=click.Path(path_type=Path),
    default=default_data,
    help="The data folder.",
)


@click.group(
    commands={**jobs.group.commands, **runs.group.commands},
    context_settings={"help_option_names": HELP},
)
@click.option(
    "--url",
    envvar=["MINUTELY_URL", "MINUTELY_BIND"],
    default=DEFAULT_BIND,
    help="Where the daemon is.",
)
@data_folder
@click.version_option(package_name="minutely")
def cli(url: str, data: Path) -> None:
    """A minimal HTTP cron daemon. JOB is a job's id or its name."""


@cli.command()
@click.option("--limit", type=(str, int), metavar="GROUP N", help="Set a group's limit.")
@click.option("--forget", metavar="GROUP", help="Forget a group's limit.")
@as_json
def groups(limit: tuple[str, int] | None, forget: str | None) -> None:
    """List the groups."""
    if limit:
        api().call("PUT", "groups", limit[0], body={"limit": limit[1]})
    if forget:
        api().call("DELETE", "groups", forget)
    show(api().call("GET", "groups"), ("name", "limit", "running", "queued"))


@cli.command()
@click.option("--enable", metavar="NAME")
@click.option("--disable", metavar="NAME")
@as_json
def nodes(enable: str | None, disable: str | None) -> None:
    """List the servers."""
    for name in filter(None, (enable, disable)):
        api().call("PATCH", "nodes", name, body={"enabled": name == enable})
    columns = (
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
    show(api().call("GET", "nodes"), columns)


@cli.command()
@click.option("--timezone", help="The zone whose days are counted.")
@as_json
def stats(timezone: str | None) -> None:
    """Count runs and flows, today against yesterday."""
    answer = api().call("GET", "stats", timezone=timezone)
    today, yesterday = answer["today"], answer["yesterday"]
    rows = [
        {
            "of": kind,
            "state": state,
            "today": today[key].get(state, 0),
            "yesterday": yesterday[key].get(state, 0),
        }
        for kind, key in (("runs", "states"), ("flows", "flows"))
        for state in sorted({*today[key], *yesterday[key]})
    ]
    show(answer, ("of", "state", "today", "yesterday"), rows)


@cli.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), help="The data folder.")
def backup(file: Path, data: Path | None) -> None:
    """Copy this machine's SQLite database, also while the daemon runs."""
    import sqlite3
    import tempfile

    live = Path(data or _folder_to_back_up(), "minutely.db").resolve()
    if os.environ.get("MINUTELY_DATABASE") or not os.access(live, os.R_OK):
        raise Refusal(
            f"no database in use can be read at {live}; give --data, or for PostgreSQL use pg_dump"
        )
    is_the_daemons = file.parent == live.parent and DAEMONS_FILE.fullmatch(file.name)
    if is_the_daemons or file == live or (file.exists() and not file.is_file()):
        raise Refusal(f"a backup cannot replace {file}; name another file")
    try:  # In WAL mode a reader holds up no writer. An earlier backup is replaced only by a whole one.
        with (
            tempfile.TemporaryDirectory(dir=file.parent) as folder,
            closing(sqlite3.connect(live)) as connection,
        ):
            with open(os.open(f"{folder}/copy", os.O_CREAT, 0o600)) as copy:
                connection.execute("VACUUM INTO ?", [f"{folder}/copy"])
                os.fsync(copy)
            os.replace(f"{folder}/copy", file)
    except (OSError, sqlite3.Error) as error:
        raise Refusal(
            f"cannot copy {live} to {file}: {getattr(error, 'strerror', error)}"
        ) from None
    click.echo(f"copied {live} to {file}")


def _folder_to_back_up() -> Path:
    """An old database in the usual folder must not be copied in place of the one that was meant."""
    root = click.get_current_context().find_root()
    folder: Path = root.params["data"]
    if root.get_parameter_source("data") == ParameterSource.COMMANDLINE:
        return folder
    is_guess = root.get_parameter_source("data") == ParameterSource.DEFAULT
    if root.get_parameter_source("url") == ParameterSource.COMMANDLINE or (
        is_guess and "MINUTELY_URL" in os.environ
    ):
        raise Refusal(
            "a backup is made from a data folder, not through a URL; give that daemon's --data"
        )
    mark = os.environ.get("MINUTELY_MARK")
    if (
        is_guess
        and mark
        and not (folder.is_dir() and mark.startswith(f"{folder_id(str(folder))}."))
    ):
        raise Refusal(
            f"the daemon that runs this job does not keep its data in {folder}; give its --data"
        )
    return folder


def main() -> None:
    try:
        cli(prog_name="minutely")
    except Explained as refusal:
        sys.exit(f"minutely: {refusal}")
