"""A run becomes a request to the keeper: its command, environment, folder, account and secrets."""

import math
import os
import pwd
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache

from minutely.core import secrets, variables
from minutely.core.jobs import check_account
from minutely.executors.base import Claim
from minutely.keeper.messages import StartRequest
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run
from minutely.store.spec import Spec

Account = tuple[int, int, list[int]]

HARMLESS_NAME = re.compile(r"PATH|TZ|LANG|LC_\w+")  # All that another account inherits.
SHORTEST_TIMEOUT_SECONDS = 0.01


def for_claim(claim: Claim, daemon_folder: str) -> StartRequest:
    """Raises a Refusal if the run cannot start, as when a secret's file is missing."""
    run = claim.run
    spec = claim.job.spec
    account, env = _account_and_its_variables(spec.user)
    to_mask = []
    if spec.env:
        revealed = {name: secrets.reveal(value) for name, value in spec.env.items()}
        to_mask += secrets.to_mask_in_env(spec.env, revealed)
        env.update(revealed)
    folder = _working_folder(spec, daemon_folder)
    env["PWD"] = os.path.normpath(folder)
    env.update(_variables_about(run))
    for name, variable in claim.variables.items():
        # With the prefix, a step cannot set PATH or LD_PRELOAD for the next one.
        env[f"MINUTELY_VAR_{name}"] = variables.as_text(variable.value)
        to_mask += variable.secrets
    return StartRequest(
        attempt_id=str(claim.attempt_id),
        label=label_of(run),
        attempt=run.attempt,
        timeout=spec.timeout,
        is_leased=spec.failover,
        command=spec.exec,
        shell=list(_shell_words(spec.shell)),
        env=encoded(env),
        cwd=folder,
        account=account,
        secrets=to_mask,
        start_by=claim.lease_until if spec.failover else math.inf,
    )


def for_orphan(run: Run, job: Job, seconds_used: float) -> StartRequest:
    """With no command in it, the keeper only looks after the processes that carry the mark."""
    timeout = job.spec.timeout
    if timeout:
        timeout = max(timeout - seconds_used, SHORTEST_TIMEOUT_SECONDS)
    attempt_id = run.attempt_id or ""
    return StartRequest(attempt_id, label_of(run), run.attempt, timeout, job.spec.failover)


def label_of(run: Run) -> dict[str, object]:
    """The fields that begin each of the run's lines in the log."""
    if run.name:
        return {"job": run.job, "name": run.name, "run": run.id}
    return {"job": run.job, "run": run.id}


def encoded(env: Mapping[str, str]) -> dict[bytes, bytes]:
    """A path or a variable of the machine need not be UTF-8, and its bytes pass unchanged."""
    return {
        name.encode("utf-8", "surrogateescape"): text.encode("utf-8", "surrogateescape")
        for name, text in env.items()
    }


def inherited_environment() -> dict[str, str]:
    """The daemon's environment without its settings, which hold its tokens and passwords."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MINUTELY_")}
    with suppress(KeyError):  # Cron always sets these two, if the account has a name.
        account = pwd.getpwuid(os.geteuid())
        env.setdefault("HOME", account.pw_dir)
        env.setdefault("LOGNAME", account.pw_name)
    return env


def _account_and_its_variables(user: str | None) -> tuple[Account | None, dict[str, str]]:
    """The account is None if the command runs as the daemon's own user."""
    if not user:
        return None, {}
    entry = check_account(user)
    env = {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name}
    if entry.pw_uid == os.geteuid():
        return None, env
    for name, value in os.environ.items():
        if HARMLESS_NAME.fullmatch(name):
            env[name] = value
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return (entry.pw_uid, entry.pw_gid, groups), env


def _variables_about(run: Run) -> dict[str, str]:
    env = {
        "MINUTELY_JOB": str(run.job),
        "MINUTELY_RUN": str(run.id),
        "MINUTELY_SHARD": str(run.shard),
        "MINUTELY_SHARDS": str(run.shards),
    }
    env.update(_variables_about_time(run.due, run.zone, run.date))
    if run.shard_text is not None:
        env["MINUTELY_SHARD_TEXT"] = run.shard_text
    return env


@lru_cache(maxsize=16)
def _variables_about_time(due: float, zone: str, due_date: str) -> Mapping[str, str]:
    """The runs of a burst all have the same due time, so this is cached."""
    yesterday = date.fromisoformat(due_date) - timedelta(days=1)
    return {
        "MINUTELY_DUE": iso(due, zone),
        "MINUTELY_DUE_DATE": due_date,
        "MINUTELY_YESTERDAY": yesterday.isoformat(),
        "MINUTELY_TIMEZONE": zone,
    }


@lru_cache(maxsize=16)
def _shell_words(shell: str) -> tuple[str, ...]:
    return tuple(shlex.split(shell))


def _working_folder(spec: Spec, daemon_folder: str) -> str:
    if not spec.cwd:
        return daemon_folder
    first_part, _, _ = spec.cwd.partition("/")
    if first_part != "~":
        return os.path.join(daemon_folder, spec.cwd)
    home = os.path.expanduser(f"~{spec.user or ''}")
    if not os.path.isdir(home):  # Many system accounts have none.
        home = "/"
    return home + spec.cwd.removeprefix("~")
