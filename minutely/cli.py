"""The `minutely` command."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from minutely.client import Client
from minutely.errors import Refusal
from minutely.settings import DEFAULT_BIND, default_data

JOB_COLUMNS = ("id", "name", "cron", "next", "last", "exec")
RUN_COLUMNS = ("id", "job", "name", "flow", "due", "state", "exit_code", "reason")
NODE_COLUMNS = ("name", "alive", "enabled", "leader", "cpu", "memory", "running", "labels")

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
data_folder = click.option(
    "--data", envvar="MINUTELY_DATA", type=click.Path(path_type=Path), default=default_data, help="The data folder."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--url", envvar=["MINUTELY_URL", "MINUTELY_BIND"], default=DEFAULT_BIND, help="Where the daemon is.")
@data_folder
@click.version_option(package_name="minutely")
def cli(url: str, data: Path) -> None:
    """A minimal HTTP cron daemon. JOB is a job's id or its name."""


def api() -> Client:
    root = click.get_current_context().find_root()
    root.obj = root.obj or Client(root.params["url"], root.params["data"])
    client: Client = root.obj
    return client


@cli.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def serve(arguments: tuple[str, ...]) -> None:
    """Run the daemon."""
    package = Path(__file__).parent
    sys.path.insert(0, str(package / "_root" if (package / "_root").is_dir() else package.parent))
    import app

    app.main(["--data", str(click.get_current_context().find_root().params["data"]), *arguments])


@cli.command()
@click.argument("words", nargs=-1, required=True, metavar="[SCHEDULE] COMMAND...")
@click.option("--name")
@click.option("--project")
@click.option("--timezone")
@click.option("--cwd", type=click.Path(resolve_path=True))
@click.option("--timeout", metavar="DURATION")
@click.option("--retries", type=int)
@click.option("--overlap", type=click.Choice(["skip", "wait", "replace", "allow"]))
@click.option("--after", multiple=True, metavar="JOB", help="Follow this job, in place of a SCHEDULE.")
@click.option("--on", type=click.Choice(["success", "failure", "always"]))
@click.option("--when", metavar="CONDITION")
@click.option("--env", multiple=True, metavar="NAME=VALUE")
@click.option("--set", "others", multiple=True, metavar="FIELD=VALUE", help="Any other field; VALUE is JSON or text.")
@as_json
def add(words: tuple[str, ...], env: tuple[str, ...], others: tuple[str, ...], as_json: bool, **fields: Any) -> None:
    """Add a job. A COMMAND of one word goes to the shell; several, after --, are its arguments."""
    if not fields["after"]:
        fields["cron"], words = words[0], words[1:]
    if not words:
        raise Refusal("give a schedule and a command, as in: minutely add '0 9 * * *' 'echo hello'")
    fields |= {"exec": words[0] if len(words) == 1 else words, "env": pairs(env)}
    for name, text in pairs(others).items():
        try:
            fields[name] = json.loads(text)
        except ValueError:
            fields[name] = text
    show_jobs(api().call("POST", "jobs", body=fields), as_json)


@cli.command()
@click.argument("search", required=False)
@click.option("--project")
@as_json
def ls(search: str | None, project: str | None, as_json: bool) -> None:
    """List the jobs."""
    show_jobs(api().call("GET", "jobs", search=search, project=project), as_json)


def job_command(name: str, summary: str, method: str, body: object = None) -> None:
    @cli.command(name, help=summary)
    @click.argument("jobs", nargs=-1, required=True, metavar="JOB...")
    @as_json
    def command(jobs: tuple[str, ...], as_json: bool) -> None:
        answers = [api().call(method, "jobs", job, body=body) for job in jobs]
        show_jobs(answers if len(answers) > 1 else answers[0], as_json)


job_command("rm", "Delete jobs.", "DELETE")
job_command("pause", "Stop jobs from firing.", "PATCH", {"paused": True})
job_command("resume", "Let paused jobs fire again.", "PATCH", {"paused": False})


@cli.command()
@click.argument("job")
@click.option("--var", "variables", multiple=True, metavar="NAME=VALUE")
@click.option("--wait", "-w", is_flag=True, help="Print its output, wait for its flow, and exit with its status.")
@as_json
def run(job: str, variables: tuple[str, ...], wait: bool, as_json: bool) -> None:
    """Run a job now."""
    started = api().call("POST", "jobs", job, "run", body={"vars": pairs(variables)})
    if not wait:
        return show(started, RUN_COLUMNS, as_json)
    first = print_output(started["id"], follow=True, is_quiet=as_json)
    while (flow := api().call("GET", "flows", started["flow"]))["state"] in ("waiting", "queued", "running", "paused"):
        time.sleep(0.1)
    if as_json:
        show(first, RUN_COLUMNS, as_json)
    if flow["state"] != "succeeded":
        worst = next((step for step in flow["runs"] if step["state"] not in ("succeeded", "skipped")), first)
        click.echo(f"minutely: run {worst['id']} {worst['state']}: {cell(worst['reason'])}", err=True)
        sys.exit(worst["exit_code"] or 1)


@cli.command()
@click.argument("job", required=False)
@click.option("--run", "run_id", type=int, help="This run, in place of the job's latest.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the run ends.")
def logs(job: str | None, run_id: int | None, follow: bool) -> None:
    """Print the output of a job's latest run."""
    if not job and not run_id:
        raise Refusal("name a job, or a run with --run")
    while not run_id:
        latest = api().call("GET", "runs", job=api().call("GET", "jobs", job)["id"])
        run_id = next((each["id"] for each in latest if each["started"] or (follow and not each["ended"])), None)
        if not run_id and not follow:
            raise Refusal(f"{job} has not run yet; --follow waits for it")
        time.sleep(0 if run_id else 0.5)
    print_output(run_id, follow)


@cli.command()
@click.argument("job", required=False)
@click.option("--state")
@click.option("--limit", default=20, show_default=True)
@as_json
def runs(job: str | None, state: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    show(api().call("GET", "runs", job=job, state=state, limit=limit), RUN_COLUMNS, as_json)


def run_command(action: str, summary: str) -> None:
    @cli.command(action, help=summary)
    @click.argument("run", type=int)
    @as_json
    def command(run: int, as_json: bool) -> None:
        show(api().call("POST", "runs", run, action), RUN_COLUMNS, as_json)


run_command("cancel", "Cancel a run.")
run_command("retry", "Give a run another attempt.")


@cli.command(context_settings={"ignore_unknown_options": True})
@click.argument("run", type=int)
@click.argument("priority", type=int)
@as_json
def priority(run: int, priority: int, as_json: bool) -> None:
    """Set the priority of a queued run."""
    show(api().call("PATCH", "runs", run, body={"priority": priority}), (*RUN_COLUMNS, "priority"), as_json)


@cli.command()
@click.argument("action", type=click.Choice(["show", "pause", "resume", "cancel", "retry"]))
@click.argument("id", type=int)
@as_json
def flow(action: str, id: int, as_json: bool) -> None:
    """Show or steer a flow."""
    found = api().call("GET", "flows", id) if action == "show" else api().call("POST", "flows", id, action)
    if not as_json:
        click.echo(f"flow {id}: {found['state']}")
    show(found if as_json else found["runs"], RUN_COLUMNS, as_json)


@cli.command()
@click.argument("job")
@click.option("--from", "start", required=True, metavar="TIME")
@click.option("--to", required=True, metavar="TIME")
@as_json
def backfill(job: str, start: str, to: str, as_json: bool) -> None:
    """Run a job for each of its times in a period."""
    show(api().call("POST", "jobs", job, "backfill", body={"from": start, "to": to}), RUN_COLUMNS, as_json)


@cli.command()
@click.option("--limit", type=(str, int), metavar="GROUP N", help="Set a group's limit.")
@as_json
def groups(limit: tuple[str, int] | None, as_json: bool) -> None:
    """List the groups."""
    if limit:
        api().call("PUT", "groups", limit[0], body={"limit": limit[1]})
    show(api().call("GET", "groups"), ("name", "limit", "running", "queued"), as_json)


@cli.command()
@click.option("--enable", metavar="NAME")
@click.option("--disable", metavar="NAME")
@as_json
def nodes(enable: str | None, disable: str | None, as_json: bool) -> None:
    """List the servers."""
    for name in filter(None, (enable, disable)):
        api().call("PATCH", "nodes", name, body={"enabled": name == enable})
    show(api().call("GET", "nodes"), NODE_COLUMNS, as_json)


@cli.command("next")
@click.argument("schedule")
@click.option("--timezone")
@click.option("--after", metavar="TIME")
@click.option("--count", "-n", type=click.IntRange(1, 1000), default=5, show_default=True)
@as_json
def explain(schedule: str, timezone: str | None, after: str | None, count: int, as_json: bool) -> None:
    """Explain a schedule. Needs no daemon."""
    from minutely.schedule import preview
    from minutely.times import local_zone_name

    firings, description = preview(schedule, timezone or local_zone_name(), time.time(), after, count)
    answer = {"next": firings, "description": description}
    click.echo(json.dumps(answer) if as_json else "\n".join(filter(None, [description, *firings])))


@cli.command()
@data_folder
@click.option("--database", envvar="MINUTELY_DATABASE", required=True, help="The PostgreSQL URL.")
def migrate(data: Path, database: str) -> None:
    """Move a SQLite installation to PostgreSQL."""
    from minutely.move import to_postgres

    counts = to_postgres(data, database)
    click.echo(f"moved {counts['jobs']} jobs and {counts['runs']} runs; now serve with --database")


def print_output(run_id: int, follow: bool, is_quiet: bool = False) -> Any:
    attempt, offset, pause = 0, 0, 0.005
    while True:
        run = api().call("GET", "runs", run_id)  # Before the output, so that none can come after the end.
        attempt = attempt or run["attempt"]
        content, response = api().fetch("GET", "runs", run_id, "output", offset=offset, attempt=attempt)
        offset = int(response.getheader("X-Next-Offset", "0"))
        if not is_quiet:
            click.echo(content, nl=False)
        if attempt < run["attempt"]:
            attempt, offset = attempt + 1, 0
        elif run["ended"] or not follow:
            return run
        time.sleep(pause := min(2 * pause, 0.25))


def pairs(texts: Iterable[str]) -> dict[str, str]:
    if any("=" not in text for text in texts):
        raise Refusal("write each pair as NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


def show_jobs(answer: Any, as_json: bool) -> None:
    for job in [] if as_json else answer if isinstance(answer, list) else [answer]:
        job["cron"] = job["cron"] or f"after {cell(job['after'])}"
        job["next"] = "paused" if job["paused"] else job["next"]
        job["last"] = job["last"] and job["last"]["state"]
    show(answer, JOB_COLUMNS, as_json)


def show(answer: Any, columns: Sequence[str], as_json: bool) -> None:
    if as_json:
        return click.echo(json.dumps(answer))
    items = answer if isinstance(answer, list) else [answer]
    rows = [[name.upper() for name in columns], *([cell(item[name]) for name in columns] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    click.echo("\n".join("  ".join([*map(str.ljust, row, widths), row[-1]]) for row in rows))


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return (text if text.isprintable() else repr(text)[1:-1]) or "-"


def main() -> None:
    try:
        cli(prog_name="minutely")
    except Refusal as refusal:
        sys.exit(f"minutely: {refusal}")
