"""The `minutely` command: the client's commands, and those that need the daemon's own code."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from minutely import settings
from minutely.cli import commands
from minutely.cli.commands import cli, data_folder
from minutely.sources import commands as source_commands
from minutely.why import commands as why_commands


def import_app() -> ModuleType:
    """Import app.py. Once installed, it sits inside the package, and so shadows no other app.py."""
    package = Path(__file__).parent
    installed = package / "_root"
    sys.path.insert(0, str(installed if installed.is_dir() else package.parent))
    import app

    return app


@contextmanager
def scratch_service() -> Iterator[Any]:
    """A daemon on an empty database, with nothing running. `check` validates jobs with it."""
    with tempfile.TemporaryDirectory() as folder:
        chosen = settings.load(["--data", folder], reads_variables=False)
        service = import_app().build(chosen).extensions["minutely"]
        with closing(service.store):
            yield service


# The daemon reads its own flags, so they are all passed on, even --help.
@cli.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def serve(arguments: tuple[str, ...]) -> None:
    """Run the daemon."""
    data = click.get_current_context().find_root().params["data"]
    import_app().main(["--data", str(data), *arguments])


@cli.command()
@data_folder
@click.option("--database", envvar="MINUTELY_DATABASE", required=True, help="The PostgreSQL URL.")
def migrate(data: Path, database: str) -> None:
    """Move a SQLite installation to PostgreSQL."""
    from minutely.cluster.move import to_postgres

    counts = to_postgres(data, database)
    click.echo(f"moved {counts['jobs']} jobs and {counts['runs']} runs; now serve with --database")


def main() -> None:
    for command in (*source_commands.COMMANDS, *why_commands.COMMANDS):
        cli.add_command(command)
    cli.commands["check"].context_settings["obj"] = scratch_service
    commands.main()


if __name__ == "__main__":
    main()
