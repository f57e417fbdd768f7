"""The daemon's settings. Each is a flag of `minutely serve` and a MINUTELY_ variable."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import platformdirs

from minutely.errors import Refusal, quoted

DEFAULT_BIND = "127.0.0.1:9092"


@dataclass(frozen=True)
class Settings:
    bind: str
    data: Path
    database: str | None
    crontab: Path | None
    max_running: int
    grace: float
    history: int
    notify: tuple[str, ...]
    require_token: bool
    node: str
    labels: tuple[str, ...]
    placement: str
    max_load: int
    timezone: str


def default_data() -> Path:
    return platformdirs.user_state_path("minutely")


def configured_token() -> str | None:
    """There is no flag for it, since every user of a machine can read its command lines."""
    token = os.environ.get("MINUTELY_TOKEN")
    if token is None and (path := os.environ.get("MINUTELY_TOKEN_FILE")):
        try:
            token = Path(path).read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise Refusal(f"cannot read MINUTELY_TOKEN_FILE {quoted(path)}: {type(error).__name__}") from None
    if token is not None and not ((token := token.strip()) and token.isascii() and token.isprintable()):
        raise Refusal("the configured token is empty, or not one line of ASCII; set one, or unset the variable")
    return token


@click.command("serve", context_settings={"auto_envvar_prefix": "MINUTELY", "show_default": True})
@click.option("--bind", default=DEFAULT_BIND, help="The address to listen on.")
@click.option("--data", type=click.Path(path_type=Path), default=default_data, help="For the SQLite file and token.")
@click.option("--database", help="A PostgreSQL URL, to share the jobs between machines.")
@click.option("--crontab", type=click.Path(path_type=Path), help="A file to load, and to load when it changes.")
@click.option("--max-running", type=click.IntRange(0, 10_000), default=256, help="Commands at once; the rest queue.")
@click.option("--grace", default="25s", help="How long commands may go on after SIGTERM.")
@click.option("--history", type=click.IntRange(1, 10**9), default=1000, help="Runs kept for each job.")
@click.option("--notify", multiple=True, help="A URL that gets the alerts of jobs that name none.")
@click.option("--require-token", is_flag=True, help="Ask even the daemon's own user for the token.")
@click.option("--node", default=socket.gethostname, show_default="the host name", help="This server's name.")
@click.option("--labels", default="", help="This server's labels, with commas between them.")
@click.option("--placement", type=click.Choice(["least-loaded", "round-robin", "random"]), default="least-loaded")
@click.option("--max-load", type=click.IntRange(0, 100), default=90, help="CPU or memory % that is an overload.")
def parser(**options: Any) -> Settings:
    """Run the daemon. Each flag is also a variable: --bind is MINUTELY_BIND."""
    from minutely import job, times

    for url in options["notify"]:
        job.check_receiver(url)
    if not options["node"] or not options["node"].isprintable() or "/" in options["node"]:
        raise Refusal('--node is a name without "/", such as "worker-1"')
    options["grace"] = times.duration(options["grace"], "grace")
    options["labels"] = tuple(options["labels"].replace(",", " ").split())
    return Settings(**options, timezone=times.local_zone_name())


def load(arguments: list[str]) -> Settings:
    try:
        settings = parser.main(arguments, "minutely serve", standalone_mode=False)
    except click.ClickException as error:
        raise Refusal(error.format_message()) from None
    if not isinstance(settings, Settings):  # --help
        raise SystemExit(0)
    return settings
