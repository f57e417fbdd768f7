"""Reads a crontab as people write them for Debian's cron, cronie and supercronic."""

import pwd
import re
import shutil
from functools import cache
from typing import Any

from minutely.core.jobs import MAX_BATCH
from minutely.errors import Refusal
from minutely.keeper.shell import SHELL_WORDS
from minutely.schedule import rules, times
from minutely.schedule.fields import LONG_NAME
from minutely.sources.reading import MAX_BYTES, Reading, at_line

VARIABLE = re.compile(r"(?:export\s+)?([A-Za-z_][\w.-]*)\s*=\s*(.*)")
ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=\S+\s+[\d*@].*")
_VALUE = rf"(?:[\d*?]+|SUN|MON|TUE|WED|THU|FRI|SAT|{LONG_NAME.pattern})L?"
SIXTH_FIELD = re.compile(rf"{_VALUE}(?:[-,/#]{_VALUE})*|L", re.IGNORECASE)
YEAR_FIELD = re.compile(r"(?:\*|\d{4})[\d,/-]*")
FORMAT_LINE = re.compile(r"^# *format: *(user|system)\s*$", re.MULTILINE)
ACCOUNT_AND_MORE = re.compile(r"([A-Za-z_][\w.-]*)\s+(?:-n\s+)?([^\s&|;<>#-]\S*)")
INTERPRETER = re.compile(r"(php|python|ruby|perl|java|node|bash|sudo)[\d.]*")
COMMAND_START = re.compile(r"[\[({]|[.~]/|/.*(bin/.|\.sh$)")
# Every piece of a command in which any character is text, and at last a % or a rare character that is in none.
PIECE = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\+%[!#-%*-:=?-_a-{}~]*|[ \t]\#.*|(?P<bare>%|[^\t -~])"""
)
NO_EFFECT = (
    "MAILTO",
    "MAILFROM",
    "CONTENT_TYPE",
    "CONTENT_TRANSFER_ENCODING",
    "MLS_LEVEL",
    "XDG_SESSION_CLASS",
)


def read(text: str, format: str | None = None, stays_in_folder: bool = False) -> Reading:
    """`format` is "user", or "system" with a user column. Otherwise the file says which, or its commands show it."""
    lines: list[int] = []
    reading = Reading(line_of=lambda item, name: lines[item], is_crontab=True)
    env: dict[str, str] = {}
    size = copied = 0
    for number, line in enumerate(map(str.strip, re.split(r"\r\n|\r|\n", text)), 1):
        if not line or line.startswith("#"):
            continue
        try:
            _refuse_invisible(
                " ".join(line.split())
            )  # Between the fields, any kind of space will do.
            if (variable := VARIABLE.fullmatch(line)) and not ZONE_PREFIX.fullmatch(line):
                env[variable[1]] = _value(variable[1], variable[2])
                size += len(line) + 20
            else:
                reading.jobs.append(
                    _job(line.removeprefix("-"), env)
                )  # To cronie, - means "do not log".
                lines.append(number)
                copied += size  # Each job has its own copy of the variables above it.
            reading.notes += [f"line {number}: {note}" for note in _notes(line, variable)]
        except Refusal as refusal:
            reading.errors.append(at_line(refusal, number))
        if copied > 2 * MAX_BYTES or len(lines) + len(reading.errors) > MAX_BATCH:
            limits = f"{MAX_BATCH} jobs, with {2 * MAX_BYTES >> 20} MiB of variables between them"
            raise at_line(Refusal(f"a crontab holds at most {limits}", "too_large"), number)
    stated = FORMAT_LINE.search(text)
    is_system = (format or (stated and stated[1]) or _guess_format(reading)) == "system"
    for job in reading.jobs:
        if is_system:
            job["user"], job["exec"] = re.split(r"\s+|$", job["exec"], maxsplit=1)
        job["exec"] = re.sub(
            r"^-n\s+", "", job["exec"]
        )  # To cronie, "mail only if it fails": as alerts are.
        if is_system or "HOME" in env or not stays_in_folder:
            job.setdefault("cwd", "~")
    return reading


def _value(name: str, text: str) -> str:
    value = text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
    if name == "CRON_TZ" and value:
        times.zone(value)
    if name == "RANDOM_DELAY" and not re.fullmatch(r"[0-9]{0,4}", value):
        raise Refusal("RANDOM_DELAY is a number of minutes")
    return value


def _job(line: str, env: dict[str, str]) -> dict[str, Any]:
    words = line.split()
    start = 1 if ZONE_PREFIX.fullmatch(line) else 0
    fields = words[start:] or [""]
    if fields[0].startswith("@"):
        count = 2 if fields[0].lower() in ("@every", "@at", "@in") else 1
    elif len(fields) > 5 and SIXTH_FIELD.fullmatch(fields[5]):
        count = 7 if len(fields) > 6 and YEAR_FIELD.fullmatch(fields[6]) else 6
    else:
        count = 5
    cron = " ".join(words[: start + count])
    if count == 6 and fields[5] == "*" and "?" not in cron and rules.parse(cron, "UTC"):
        choice = f'"{" ".join(fields[1:6])}" or "{" ".join(fields[:5])}"'
        message = (
            "in a crontab, a sixth field may mean that seconds come first or that years come last"
        )
        raise Refusal(f"{message}; write five fields: {choice}", "ambiguous", "cron")
    if len(fields) <= count:
        raise Refusal(
            "a line is a schedule of five fields and a command, or else NAME=value", field="exec"
        )
    job = {"timezone": env.get("CRON_TZ"), "shell": env.get("SHELL"), "cwd": env.get("HOME")}
    job |= {"jitter": env.get("RANDOM_DELAY") and env["RANDOM_DELAY"] + "m"}
    _refuse_invisible(command := line.split(maxsplit=start + count)[-1])
    command = PIECE.sub(_unescape, command) if "%" in command else command
    return {name: value for name, value in job.items() if value} | {
        "cron": cron,
        "exec": command,
        "env": env.copy(),
    }


def _unescape(piece: re.Match[str]) -> str:
    if piece["bare"] == "%":
        message = r"cron reads a bare % as a line break, and a shell as text; write \% or put it in quotes"
        raise Refusal(message, "ambiguous", "exec")
    return piece[0].replace(r"\%", "%")


def _refuse_invisible(text: str) -> None:
    for piece in () if text.isprintable() else PIECE.finditer(text):
        if piece["bare"] and not piece[0].isprintable():
            raise Refusal(
                f"U+{ord(piece[0]):04X} is an invisible character; type it again, or quote it",
                "ambiguous",
            )


def _notes(line: str, variable: re.Match[str] | None) -> list[str]:
    if not variable or ZONE_PREFIX.fullmatch(line):
        return [r"\\ stays as it is, where Debian's cron makes it \ "] if r"\\" in line else []
    if variable[1] in NO_EFFECT and variable[2].strip("'\""):
        return [
            f"{variable[1]} has no effect; output is kept with each run, and --notify sends alerts"
        ]
    if variable[1] == "TZ":
        return ["TZ is only passed to the commands; CRON_TZ sets the zone of the schedules"]
    return (
        [f"{variable[1]} is not expanded, as in cron"]
        if re.search(r"\$\{?(PATH|HOME)|^~/", variable[2])
        else []
    )


def _guess_format(reading: Reading) -> str:
    """The lines that are clear decide for the whole file."""
    is_account, which = cache(_is_account), cache(shutil.which)

    def is_program(word: str, path: str | None) -> bool:
        return word in SHELL_WORDS or bool(INTERPRETER.fullmatch(word) or which(word, path=path))

    def sign(command: str, path: str | None) -> str:
        """An account may be missing here, and so may a program. A few names, such as man and sync, are both."""
        if not (words := ACCOUNT_AND_MORE.match(command)):
            return "user"
        first, second = words.groups()
        is_command = is_program(second, path) or COMMAND_START.match(second)
        if is_program(first, path) == is_account(first):
            return "doubt" if is_command else "none"
        if not is_account(first):
            return "user"
        # Debian has an account called backup, but `backup db` more likely means a program that is missing here.
        return "system" if is_command or first == "root" or not second.isalnum() else "doubt"

    signs = [sign(job["exec"], job["env"].get("PATH")) for job in reading.jobs]
    if "system" in signs and "user" in signs:
        other = reading.line_of(signs.index("user"), None)
        item, problem = signs.index("system"), f"an account, but line {other} has none"
    elif "doubt" in signs and "system" not in signs and "user" not in signs:
        item, problem = (
            signs.index("doubt"),
            "either an account or a program, and this machine cannot tell which",
        )
    else:
        return "system" if "system" in signs else "user"
    fix = 'say which with --format, or with a line "# format: system" (a user column) or "# format: user"'
    raise reading.locate(
        Refusal(f"{reading.jobs[item]['exec'].split()[0]} is {problem}; {fix}", "ambiguous"), item
    )


def _is_account(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False
