"""The daemon's settings. Each is a flag of `minutely serve` and a MINUTELY_ variable."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import platformdirs

from minutely.errors import Refusal, quoted

DEFAULT_BIND = "127.0.0.1:9092"
TOKENS = ("TOKEN", "RUN_TOKEN", "READ_TOKEN")
OTHER_VARIABLES = (
    *TOKENS,
    *(f"{name}_FILE" for name in TOKENS),
    "JOB",
)  # A command gets the last, and may serve.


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


def default_data() -> Path:
    return platformdirs.user_state_path("minutely")


def configured_token(variable: str = "MINUTELY_TOKEN") -> str | None:
    """There is no flag for it, since every user of a machine can read its command lines."""
    token = os.environ.get(variable)
    if token is None and (path := os.environ.get(f"{variable}_FILE")):
        try:
            token = Path(path).read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise Refusal(
                f"cannot read {variable}_FILE {quoted(path)}: {type(error).__name__}"
            ) from None
    if token is not None and not (
        (token := token.strip()) and token.isascii() and token.isprintable()
    ):
        raise Refusal(
            f"{variable} is empty, or not one line of ASCII; set one, or unset the variable"
        )
    return token


@click.command("serve", context_settings={"show_default": True})
@click.option("--bind", default=DEFAULT_BIND, help="The address to listen on.")
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default=default_data,
    help="For the SQLite file and token.",
)
@click.option("--database", help="A PostgreSQL URL, to share the jobs between machines.")
@click.option(
    "--crontab",
    type=click.Path(path_type=Path),
    help="A crontab to load, and to load when it changes.",
)
@click.option(
    "--jobs", type=click.Path(path_type=Path), help="The same for a job file in YAML or JSON."
)
@click.option(
    "--max-running",
    type=click.IntRange(0, 10_000),
    default=256,
    help="Commands at once; the rest queue.",
)
@click.option("--grace", default="25s", help="How long commands may go on after SIGTERM.")
@click.option(
    "--at-stop",
    type=click.Choice(["leave", "end"]),
    help="What happens to them then. As PID 1: end.",
)
@click.option(
    "--history", type=click.IntRange(1, 10**9), default=1000, help="Runs kept for each job."
)
@click.option("--history-size", default="2GB", help="Bytes kept of all runs and their output.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--public-url", help="The address of the page, for the links in alerts.")
@click.option("--notify", multiple=True, help="A URL that gets the alerts of jobs that name none.")
@click.option("--require-token", is_flag=True, help="Ask even the daemon's own user for the token.")
@click.option(
    "--node", default=socket.gethostname, show_default="the host name", help="This server's name."
)
@click.option("--labels", default="", help="This server's labels, with commas between them.")
@click.option(
    "--placement",
    type=click.Choice(["least-loaded", "round-robin", "random"]),
    default="least-loaded",
)
@click.option(
    "--max-load",
    type=click.IntRange(0, 100),
    default=90,
    help="CPU or memory % that is an overload.",
)
def parser(**options: Any) -> Settings:
    """Run the daemon. Each flag is also a variable: --bind is MINUTELY_BIND."""
    from minutely import logformat
    from minutely.core.checks import check_node_name, check_web_address
    from minutely.schedule import times

    logformat.is_json = options["log_format"] == "json"
    if options["public_url"]:
        check_web_address(options["public_url"], "--public-url")
    if (
        not 0 < len(options["node"]) <= 128
        or not options["node"].isprintable()
        or "/" in options["node"]
    ):
        raise Refusal('--node is a name without "/", such as "worker-1"')
    options["grace"] = times.duration(options["grace"], "grace")
    options["at_stop"] = options["at_stop"] or ("end" if os.getpid() == 1 else "leave")
    options["history_size"] = _bytes(options["history_size"])
    options["labels"] = tuple(options["labels"].replace(",", " ").split())
    for name in (options["node"], *options["labels"]):
        check_node_name(name, "--node")
    if options["database"] == "":  # As from a shell variable that is not set.
        raise Refusal("--database is empty; give a PostgreSQL URL, or leave it out for SQLite")
    return Settings(**options, timezone=times.local_zone_name())


def _bytes(text: str) -> int:
    size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", text.upper())
    count = (
        float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " ") if size else 0
    )
    if count < 1000:  # So "2", with its unit forgotten, does not delete all the history.
        raise Refusal(
            f'--history-size is a size of 1KB or more, such as "500MB" or "2GiB", not {quoted(text)}'
        )
    return int(count)


def _refuse_misspelt_variables() -> None:
    """Only near misses, since others set variables with this prefix too: Kubernetes does for a service."""
    from difflib import get_close_matches

    known = [*(str(option.name).upper() for option in parser.params), *OTHER_VARIABLES]
    for name in [
        name.removeprefix("MINUTELY_") for name in os.environ if name.startswith("MINUTELY_")
    ]:
        if name not in known and (near := get_close_matches(name, known, 1, cutoff=0.85)):
            raise Refusal(f"MINUTELY_{name} is no setting; the nearest is MINUTELY_{near[0]}")


def load(arguments: list[str], reads_variables: bool = True) -> Settings:
    prefix = "MINUTELY" if reads_variables else None
    if reads_variables:
        _refuse_misspelt_variables()
    try:
        settings = parser.main(
            arguments, "minutely serve", standalone_mode=False, auto_envvar_prefix=prefix
        )
    except click.ClickException as error:
        raise Refusal(error.format_message()) from None
    if not isinstance(settings, Settings):  # --help
        raise SystemExit(0)
    return settings
