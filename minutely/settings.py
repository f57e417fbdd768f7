"""The daemon's settings. Each is a flag of `minutely serve` and a MINUTELY_ variable.

The client's commands import this module too, so what only the daemon needs is imported late.
"""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import platformdirs

from minutely import sizes
from minutely.errors import Refusal, quoted

DEFAULT_BIND = "127.0.0.1:9092"
TOKENS = ("TOKEN", "RUN_TOKEN", "READ_TOKEN", "APP_TOKEN", "SIGNING_KEY")
# These have no flag. Each command gets MINUTELY_JOB, and a command may itself start a daemon.
OTHER_VARIABLES = (*TOKENS, *(f"{name}_FILE" for name in TOKENS), "JOB")
MIN_HISTORY_BYTES = 1000  # So "2", with its unit forgotten, does not delete all the history.


@dataclass(frozen=True)
class Settings:
    bind: str
    data: Path
    database: str | None
    crontab: Path | None
    jobs: Path | None
    max_running: int
    grace: float
    at_stop: str
    history: int
    history_size: int
    log_format: str
    public_url: str | None
    notify: tuple[str, ...]
    require_token: bool
    node: str
    labels: tuple[str, ...]
    placement: str
    max_load: int
    timezone: str
    app_url: tuple[str, ...]


def load(arguments: list[str], reads_variables: bool = True) -> Settings:
    """Read the flags and, for those that are not given, the environment."""
    prefix = None
    if reads_variables:
        prefix = "MINUTELY"
        _refuse_misspelt_variables()
    try:
        settings = parser.main(
            arguments, "minutely serve", standalone_mode=False, auto_envvar_prefix=prefix
        )
    except click.ClickException as error:
        raise Refusal(error.format_message()) from None
    if not isinstance(settings, Settings):  # click has printed the help.
        raise SystemExit(0)
    if reads_variables:
        _check_app_token(settings)
    return settings


def default_data() -> Path:
    return platformdirs.user_state_path("minutely")


def configured_token(variable: str = "MINUTELY_TOKEN") -> str | None:
    """The token in this variable, or in the file that VARIABLE_FILE names.

    There is no flag for a token, since every user of a machine can read its command lines.
    """
    token = os.environ.get(variable)
    if token is None:
        token = _read_file_named_by(f"{variable}_FILE")
    if token is None:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Refusal(
            f"{variable} is empty, or is not one line of ASCII; correct it, or unset the variable"
        )
    return token


@click.command("serve", context_settings={"show_default": True})
@click.option("--bind", default=DEFAULT_BIND, help="The address to listen on.")
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=default_data,
    help="The data folder, which holds the SQLite database and the token.",
)
@click.option("--database", help="A PostgreSQL URL. Daemons that use it form a cluster.")
@click.option(
    "--crontab",
    type=click.Path(path_type=Path),
    help="A crontab to apply at the start, and again whenever it changes.",
)
@click.option(
    "--jobs",
    type=click.Path(path_type=Path),
    help="A job file, in YAML or JSON, to apply at the start and whenever it changes.",
)
@click.option(
    "--max-running",
    type=click.IntRange(0, 10_000),
    default=256,
    help="How many commands may run at once, and how many calls. Further runs are queued.",
)
@click.option("--grace", default="25s", help="How long to wait for running jobs after SIGTERM.")
@click.option(
    "--at-stop",
    type=click.Choice(["leave", "end"]),
    show_default="leave; as PID 1, end",
    help="Whether commands that outlast --grace are left to the next daemon, or ended.",
)
@click.option(
    "--history",
    type=click.IntRange(1, 10**9),
    default=1000,
    help="How many runs are kept for each job.",
)
@click.option(
    "--history-size", default="2GB", help="How much room all runs and their output may take."
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="The form of the log's lines.",
)
@click.option("--public-url", help="The address of the web page, so that alerts can link to it.")
@click.option(
    "--notify",
    multiple=True,
    help="A URL that gets the alerts of jobs with no notify of their own. May be repeated.",
)
@click.option(
    "--app-url",
    multiple=True,
    help="A URL that the jobs of the app's token may call. May be repeated.",
)
@click.option("--require-token", is_flag=True, help="Ask even the daemon's own user for the token.")
@click.option(
    "--node",
    default=socket.gethostname,
    show_default="the host name",
    help="This node's name in a cluster.",
)
@click.option("--labels", default="", help="This node's labels, with commas between them.")
@click.option(
    "--placement",
    type=click.Choice(["least-loaded", "round-robin", "random"]),
    default="least-loaded",
    help="How a cluster chooses the node for a run.",
)
@click.option(
    "--max-load",
    type=click.IntRange(0, 100),
    default=90,
    help="Above this percentage of CPU or memory, a node counts as overloaded.",
)
def parser(**options: Any) -> Settings:
    """Run the daemon.

    You can also give each flag as an environment variable, such as MINUTELY_BIND for --bind.
    """
    from minutely import log, logformat
    from minutely.core.app_bounds import read_app_url
    from minutely.schedule import times

    logformat.is_json = options["log_format"] == "json"  # First, for the refusals below.
    log.hide(options["notify"])
    options["grace"] = times.duration(options["grace"], "grace")
    options["history_size"] = _parse_history_size(options["history_size"])
    options["labels"] = tuple(options["labels"].replace(",", " ").split())
    options["app_url"] = tuple(read_app_url(url) for url in options["app_url"])
    if options["at_stop"] is None:
        # When PID 1 exits, the kernel kills the commands, so they cannot be left running.
        options["at_stop"] = "end" if os.getpid() == 1 else "leave"
    settings = Settings(**options, timezone=times.local_zone_name())
    _check(settings)
    return settings


def _check(settings: Settings) -> None:
    from minutely.core.checks import check_node_name, check_web_address

    if settings.public_url:
        check_web_address(settings.public_url, "--public-url")
    node = settings.node
    if not 0 < len(node) <= 128 or not node.isprintable() or "/" in node:
        raise Refusal(
            '--node must be 1 to 128 printable characters without "/", such as "worker-1"'
        )
    for name in (node, *settings.labels):
        check_node_name(name, "--node")
    if settings.database == "":  # This is what a shell variable that is not set gives.
        raise Refusal("--database is empty; give a PostgreSQL URL, or leave it out for SQLite")


def _check_app_token(settings: Settings) -> None:
    has_token = configured_token("MINUTELY_APP_TOKEN") is not None
    if has_token and not settings.app_url:
        raise Refusal("MINUTELY_APP_TOKEN needs --app-url, the URL that the app's jobs may call")
    if settings.app_url and not has_token:
        raise Refusal("--app-url needs MINUTELY_APP_TOKEN; set that token, or leave the flag out")


def _parse_history_size(text: str) -> int:
    size = sizes.bytes_in(text)
    if size is not None and size >= MIN_HISTORY_BYTES:
        return size
    raise Refusal(
        f'--history-size must be 1KB or more, such as "500MB" or "2GiB", not {quoted(text)}'
    )


def _read_file_named_by(variable: str) -> str | None:
    path = os.environ.get(variable)
    if not path:
        return None
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot read {variable} {quoted(path)}: {type(error).__name__}") from None


def _refuse_misspelt_variables() -> None:
    """Only a near miss is refused, since others use the prefix too, as Kubernetes does."""
    known = [str(option.name).upper() for option in parser.params] + list(OTHER_VARIABLES)
    for variable in os.environ:
        name = variable.removeprefix("MINUTELY_")
        if name == variable or name in known:
            continue
        from difflib import get_close_matches

        nearest = get_close_matches(name, known, n=1, cutoff=0.85)
        if nearest:
            raise Refusal(f"{variable} is not a setting; the nearest is MINUTELY_{nearest[0]}")
