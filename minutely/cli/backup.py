"""`minutely backup`, the one command that reads the database itself and not the API."""

import os
import re
from contextlib import closing
from pathlib import Path

import click
from click.core import ParameterSource

from minutely.errors import Refusal
from minutely.keeper.messages import folder_id

DAEMONS_FILE = re.compile(r"token|minutely\.(db|lock|keeper|sock|spare|loaded-.*)|.*-wal|.*-shm")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--data", metavar="PATH", help="The daemon's data folder.")
def backup(file: Path, data: str | None) -> None:
    """Copy this machine's SQLite database to FILE. The daemon can keep running."""
    if data == "":
        raise click.UsageError("--data is empty; give the daemon's data folder")
    database = Path(data or _implied_folder(), "minutely.db").resolve()
    if os.environ.get("MINUTELY_DATABASE") or not os.access(database, os.R_OK):
        raise Refusal(
            f"{database} cannot be read, or is not the database in use; "
            "give --data, or for PostgreSQL use pg_dump"
        )
    if not _may_replace(file, database):
        raise Refusal(f"a backup cannot replace {file}; name another file")
    _copy(database, file)
    click.echo(f"copied {database} to {file}")


def _implied_folder() -> Path:
    """The folder that `minutely serve` would use, unless another daemon is known to be meant.

    An old database in the default folder must not be copied in place of the one in use.
    """
    root = click.get_current_context().find_root()
    folder: Path = root.params["data"]
    folder_source = root.get_parameter_source("data")
    if folder_source == ParameterSource.COMMANDLINE:
        return folder
    is_default = folder_source == ParameterSource.DEFAULT
    has_url_flag = root.get_parameter_source("url") == ParameterSource.COMMANDLINE
    if has_url_flag or (is_default and "MINUTELY_URL" in os.environ):
        raise Refusal(
            "a backup is made from a data folder, not through a URL; give that daemon's --data"
        )
    if is_default and _is_run_by_daemon_of_other_folder(folder):
        raise Refusal(
            f"the daemon that runs this job does not keep its data in {folder}; give its --data"
        )
    return folder


def _is_run_by_daemon_of_other_folder(folder: Path) -> bool:
    """A job's MINUTELY_MARK starts with the id of its daemon's data folder."""
    mark = os.environ.get("MINUTELY_MARK")
    if not mark:
        return False
    return not folder.is_dir() or not mark.startswith(f"{folder_id(str(folder))}.")


def _may_replace(file: Path, database: Path) -> bool:
    if file == database:
        return False
    if file.parent == database.parent and DAEMONS_FILE.fullmatch(file.name):
        return False
    return file.is_file() or not file.exists()


def _copy(database: Path, file: Path) -> None:
    """Write the copy beside `file` first, so that only a whole backup replaces an earlier one."""
    # These are imported here so that the other commands start sooner.
    import sqlite3
    import tempfile

    try:
        with (
            tempfile.TemporaryDirectory(dir=file.parent) as folder,
            closing(sqlite3.connect(database)) as connection,
        ):
            copy = Path(folder, "copy")
            copy.touch(mode=0o600)
            # In WAL mode this reader holds up no writer.
            connection.execute("VACUUM INTO ?", [str(copy)])
            with copy.open("rb") as written:
                os.fsync(written)
            copy.replace(file)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise Refusal(f"cannot copy {database} to {file}: {cause}") from None
