"""The rules for a job as a whole, which the types of its fields cannot express."""

import re
import shlex
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from minutely.core import checks, secrets
from minutely.core.fields import FIELDS
from minutely.errors import Refusal, quoted
from minutely.store.spec import Call, Secret, Spec

DEFAULTS = Spec()
COMMAND_ONLY_FIELDS = [name for name, field in FIELDS.items() if field.is_command_only]
EXIT_STATUSES = range(256)
HTTP_STATUSES = range(200, 600)  # A status below 200 is never the final one.
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # A "token" in RFC 9110.


def check(spec: Spec, given: Collection[str]) -> None:
    """Check a job. `given` names the fields that the user sent.

    A stored entry of `nodes` that today's rules refuse must not stop an edit of another field.
    """
    _check_work(spec)
    _check_timing(spec)
    _check_lateness(spec)
    if spec.success or spec.no_retry:
        _check_statuses(spec)
    if spec.name:
        check_name(spec.name)
    if "nodes" in given:
        for entry in spec.nodes:
            checks.check_node_name(entry.removeprefix("!"), "nodes")
    if spec.ping is not None:
        _check_ping(spec.ping)


def check_name(name: str) -> None:
    if checks.is_id(name) or "/" in name or not name.strip(". "):
        raise Refusal(
            'a name stands in URLs, so it is not only digits or dots and has no "/": '
            + quoted(name),
            field="name",
        )


def has_default(spec: Spec, name: str) -> bool:
    """Whether the field that has this name in JSON is as if it had been left out."""
    attribute = FIELDS[name].attribute
    return bool(getattr(spec, attribute) == getattr(DEFAULTS, attribute))


def _check_work(spec: Spec) -> None:
    if spec.exec is not None and spec.http is not None:
        raise Refusal("a job has either exec or http, not both; leave one out", field="exec")
    if spec.exec is not None:
        _check_command(spec.exec)
        _check_shell(spec.shell)
        _check_variable_names(spec.env)
    elif spec.http is not None:
        _check_call(spec.http)
        _check_no_command_fields(spec)
    else:
        raise Refusal("a job needs either exec, a command, or http, a URL to call", field="exec")


def _check_timing(spec: Spec) -> None:
    if spec.timeout == 0:
        message = "a timeout of 0 would end every run at once; for the default, use null"
        raise Refusal(message, field="timeout")
    if spec.cron is None and not spec.after:
        message = 'a job needs cron, such as "* * * * *" or "@manual", or else after'
        raise Refusal(message, field="cron")
    if spec.cron is not None and spec.on != "success":
        raise Refusal(f'on "{spec.on}" is for a job that has after and no cron', field="on")


def _check_lateness(spec: Spec) -> None:
    """Every run starts a little after its time, so a tighter bound would catch them all."""
    for name, seconds in (("max_delay", spec.max_delay), ("deadline", spec.deadline)):
        if seconds is not None and seconds < 1:
            raise Refusal(f"{name} is a second or more; for no limit, use null", field=name)
    if spec.max_delay and spec.cron is None:
        message = "max_delay is for a job with a cron; to hear of a late step, use deadline"
        raise Refusal(message, field="max_delay")


def _check_statuses(spec: Spec) -> None:
    kind = "an HTTP status" if spec.http else "an exit status"
    possible = HTTP_STATUSES if spec.http else EXIT_STATUSES
    for name, statuses in (("success", spec.success), ("no_retry", spec.no_retry)):
        for status in statuses:
            if status not in possible:
                message = f"{name} holds {status}, but {kind} is {possible[0]} to {possible[-1]}"
                raise Refusal(message, field=name)
    for status in spec.no_retry:
        if status in spec.success:
            message = f"{status} is in both success and no_retry; leave it out of one"
            raise Refusal(message, field="no_retry")
        if _always_succeeds(status, is_call=spec.http is not None):
            message = f"{status} is always a success, so it has no place in no_retry"
            raise Refusal(message, field="no_retry")


def _always_succeeds(status: int, is_call: bool) -> bool:
    return 200 <= status < 300 if is_call else status == 0


def _check_command(command: str | tuple[str, ...]) -> None:
    program = command if isinstance(command, str) else command[0]
    if not program.strip():
        raise Refusal('exec is empty; give a command such as "date"', field="exec")


def _check_shell(shell: str) -> None:
    if shell == DEFAULTS.shell:  # shlex is slow, and nearly every job has this shell.
        return
    try:
        words = shlex.split(shell)
    except ValueError:
        words = []
    if not words or not words[0]:
        message = 'shell is a program and its flags, such as "bash -o pipefail"'
        raise Refusal(message, field="shell")


def _check_variable_names(names: Iterable[str]) -> None:
    for name in names:
        if not name or "=" in name:
            message = 'a name in env is empty or holds "="; write {"NAME": "value"}'
            raise Refusal(message, field="env")


def _check_call(call: Call) -> None:
    checks.check_web_address(call.url, "http")
    if "@" in urlsplit(call.url).netloc:
        message = "the URL of http is shown to all; put its password in an Authorization header"
        raise Refusal(message, field="http")
    if len({name.lower() for name in call.headers}) < len(call.headers):
        raise Refusal("a header is given twice, in different cases", field="http")
    for name, value in call.headers.items():
        _check_header(name, secrets.stored_text(value) or "")


def _check_header(name: str, text: str) -> None:
    if not HEADER_NAME.fullmatch(name) or not text.isprintable():
        message = f"the header {quoted(name)} has a character that HTTP does not allow"
        raise Refusal(message, field="http")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise Refusal(f"the header {name} follows from the body; leave it out", field="http")


def _check_no_command_fields(spec: Spec) -> None:
    for name in COMMAND_ONLY_FIELDS:
        if not has_default(spec, name):
            raise Refusal(f"{name} is for a command, and would do nothing for http", field=name)


def _check_ping(ping: Secret) -> None:
    url = secrets.stored_text(ping)
    if url is not None and url != secrets.MASK:
        checks.check_web_address(url, "ping")
