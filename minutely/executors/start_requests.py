"""A run becomes an order for the keeper: its command, environment, folder, account and secrets."""

import math
import os
import pwd
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta

from minutely.core import variables
from minutely.core.jobs import check_account
from minutely.core.secrets import reveal, secrets_in
from minutely.keeper.messages import StartRequest
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run, Variable

RAW = "surrogateescape"  # A path or a variable of the machine need not be UTF-8.
HARMLESS_NAME = re.compile(r"PATH|TZ|LANG|LC_\w+")  # All that another account inherits.


def order_for(
    run: Run, job: Job, given: Mapping[str, Variable], folder: str, lease_until: float
) -> StartRequest:
    """`folder` is the daemon's own. Raises a Refusal if the run cannot start."""
    spec, account = job.spec, None
    env, own, secrets = {}, {}, []
    if spec.env:
        own = {name: reveal(value) for name, value in spec.env.items()}
        secrets = secrets_in(own) + [
            own[name] for name, value in spec.env.items() if not isinstance(value, str)
        ]
    if spec.user:
        found = check_account(spec.user)
        env = {"HOME": found.pw_dir, "USER": found.pw_name, "LOGNAME": found.pw_name}
        if found.pw_uid != os.geteuid():
            account = (found.pw_uid, found.pw_gid, os.getgrouplist(found.pw_name, found.pw_gid))
            env |= {
                name: value for name, value in os.environ.items() if HARMLESS_NAME.fullmatch(name)
            }
    if spec.cwd:
        folder = os.path.join(folder, _expand_home(spec.cwd, spec.user))
    env |= own | {
        "PWD": os.path.normpath(folder),
        "MINUTELY_JOB": str(job.id),
        "MINUTELY_RUN": str(run.id),
        "MINUTELY_DUE": iso(run.due, run.zone),
        "MINUTELY_DUE_DATE": run.date,
        "MINUTELY_YESTERDAY": (date.fromisoformat(run.date) - timedelta(days=1)).isoformat(),
        "MINUTELY_TIMEZONE": run.zone,
        "MINUTELY_SHARD": str(run.shard),
        "MINUTELY_SHARDS": str(run.shards),
    }
    if run.shard_text is not None:
        env["MINUTELY_SHARD_TEXT"] = run.shard_text
    for name, variable in given.items():
        env[f"MINUTELY_VAR_{name}"] = variables.as_text(
            variable.value
        )  # The prefix keeps it from being PATH.
        secrets += variable.secrets
    shell = [spec.shell] if spec.shell == "/bin/sh" else shlex.split(spec.shell)
    start_by = lease_until if spec.failover else math.inf
    return StartRequest(
        *watch_order(run, job)[:5],
        spec.exec,
        shell,
        encoded(env),
        folder,
        account,
        secrets,
        start_by,
    )


def watch_order(run: Run, job: Job, seconds_used: float = 0) -> StartRequest:
    """With no command, the keeper only watches over the processes that carry the mark."""
    timeout = job.spec.timeout and max(job.spec.timeout - seconds_used, 0.01)
    return StartRequest(
        run.attempt_id or "", label_of(run), run.attempt, timeout, job.spec.failover
    )


def label_of(run: Run) -> dict[str, object]:
    return (
        {"job": run.job, "name": run.name, "run": run.id}
        if run.name
        else {"job": run.job, "run": run.id}
    )


def encoded(env: Mapping[str, str]) -> dict[bytes, bytes]:
    return {name.encode("utf-8", RAW): text.encode("utf-8", RAW) for name, text in env.items()}


def inherited_environment() -> dict[str, str]:
    """The daemon's own variables hold its tokens and its database's password."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("MINUTELY_")
    }
    with suppress(KeyError):  # Cron always sets these two, if the account has a name.
        account = pwd.getpwuid(os.geteuid())
        inherited = {"HOME": account.pw_dir, "LOGNAME": account.pw_name} | inherited
    return inherited


def _expand_home(cwd: str, user: str | None) -> str:
    if cwd.partition("/")[0] != "~":
        return cwd
    home = os.path.expanduser(f"~{user or ''}")
    return (home if os.path.isdir(home) else "/") + cwd[1:]  # Many system accounts have none.
