"""Crontabs: reading one as people write them, and making its lines a set of jobs."""

import pwd
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter

from msgspec.structs import replace

from minutely import catalog, job, schedule, times
from minutely.command import SHELL_WORDS
from minutely.cronfields import DAY_NAMES
from minutely.errors import Refusal, quoted
from minutely.job import Spec
from minutely.rows import Job
from minutely.store import Session

SOURCE_API, SOURCE_FILE = "PUT /crontab", "--crontab"
MAX_COPIED_BYTES = 32 << 20  # Each job gets its own copy of the variables above it.
VARIABLE = re.compile(r"(?:export\s+)?([A-Za-z_][\w.-]*)\s*=\s*(.*)")
ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=\S+\s+[\d*@].*")
_VALUE = rf"(?:[\d*?]+|{'|'.join(DAY_NAMES)})L?"
SIXTH_FIELD = re.compile(rf"{_VALUE}(?:[-,/#]{_VALUE})*|L", re.IGNORECASE)
YEAR_FIELD = re.compile(r"(?:\*|\d{4})[\d,/-]*")
COMMAND_START = re.compile(r"[\[({]|/.*(bin/.|\.sh$)")
FIRST_SCHEDULE = re.compile(r"^\s*(?:(?:CRON_)?TZ=[\w/+-]+\s+)?(?:@\w+|(?:[\d*?]\S*\s+){1,7})")
LATER_SCHEDULE = re.compile(r"[\d*]\s+[\d*]\S{0,50}\s+[\d*]\S{0,50}\s+\*\s|@(?:[a-z]{3,6}ly|reboot|every)\s")
# Every piece of a command in which a % is text, and at last a % that is in none of them.
PERCENT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\+%[^\s;|&'"`()]*|\s\#.*|(?P<bare>%)""")


def parse(text: str, default_zone: str, now: float) -> list[Spec]:
    env: dict[str, str] = {}
    specs, copied = [], 0
    find_program = cache(shutil.which)
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line = line.strip()
        if not line or line.startswith("#"):
            continue
        try:
            if (variable := VARIABLE.fullmatch(line)) and not ZONE_PREFIX.fullmatch(line):
                env[variable[1]] = _unquote(variable[2])
                if variable[1] == "CRON_TZ" and env["CRON_TZ"]:
                    times.zone(env["CRON_TZ"])
            else:
                zone = env.get("CRON_TZ") or default_zone
                cron, command = _split(line, zone, now)
                _refuse_user_column(command, lambda word: bool(find_program(word, path=env.get("PATH"))))
                fields = {"cron": cron, "exec": _unescape(command), "shell": env.get("SHELL"), "env": env}
                specs.append(job.parse(fields, zone))
                copied += sum(len(name) + len(value) + 20 for name, value in env.items())
            if len(specs) > catalog.MAX_BATCH or copied > MAX_COPIED_BYTES:
                limits = f"{catalog.MAX_BATCH} jobs, with {MAX_COPIED_BYTES >> 20} MiB of variables between them"
                raise Refusal(f"a crontab holds at most {limits}", "too_large")
        except Refusal as refusal:
            raise refusal.at(f"line {number}") from None
    return specs


def refuse_joined_lines(text: str) -> None:
    """curl -d drops a file's line breaks. What is left would be one long command, or one comment and no jobs."""
    if not re.search("[\r\n]", text) and LATER_SCHEDULE.search(FIRST_SCHEDULE.sub("", text)):
        message = "the body looks like several lines run together; send it with curl --data-binary, not -d"
        raise Refusal(f"{message}, or end it with a newline if it is one line", "ambiguous")


def apply(db: Session, specs: Sequence[Spec], source: str) -> list[Job]:
    """Make `specs` the jobs of this source. A line keeps the job that has its command."""
    unmatched = db.find(Job, "WHERE source = ? AND deleted IS NULL ORDER BY id DESC", source)
    kept: dict[int, Job] = {}
    # By both first: of two lines with one command, each keeps its own job.
    for key in (attrgetter("exec", "cron"), attrgetter("exec")):
        twins = defaultdict(list)
        for old in unmatched:
            twins[key(old.spec)].append(old)
        kept |= {n: twins[key(spec)].pop() for n, spec in enumerate(specs) if n not in kept and twins[key(spec)]}
        unmatched = [old for rest in twins.values() for old in rest]
    catalog.delete(db, unmatched)
    changes = [(kept.get(index), _merge(kept.get(index), spec)) for index, spec in enumerate(specs)]
    return catalog.save(db, changes, source)


def forget_file(db: Session) -> None:
    """The daemon was started without --crontab. The file's jobs stop firing until it is loaded again."""
    jobs = db.find(Job, "WHERE source = ? AND deleted IS NULL", SOURCE_FILE)
    for each in jobs:
        each.next, each.spec = None, replace(each.spec, cron="@manual")
        each.description = "Its crontab file is not loaded"
        db.save(each)


def _merge(old: Job | None, line: Spec) -> Spec:
    """What a crontab cannot say, such as a timeout or a pause, stays as it was set."""
    if not old:
        return line
    return replace(old.spec, cron=line.cron, timezone=line.timezone, shell=line.shell, env=line.env)


def _unquote(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if is_quoted else value


def _split(line: str, zone: str, now: float) -> tuple[str, str]:
    words = line.split()
    start = 1 if ZONE_PREFIX.fullmatch(line) else 0
    fields = words[start:]
    if fields[0].startswith("@"):
        count = 2 if fields[0].lower() == "@every" else 1
    elif len(fields) > 5 and SIXTH_FIELD.fullmatch(fields[5]):
        count = 7 if len(fields) > 6 and YEAR_FIELD.fullmatch(fields[6]) else 6
    else:
        count = 5
    cron = " ".join(words[: start + count])
    schedule.validate(cron, zone, now)
    if count == 6 and fields[5] == "*" and "?" not in cron:
        raise Refusal(
            "in a crontab, a sixth field may mean that seconds come first or that years come last; "
            f'write five fields: "{" ".join(fields[1:6])}" or "{" ".join(fields[:5])}"',
            "ambiguous",
            "cron",
        )
    if len(fields) <= count:
        raise Refusal("the schedule has no command after it", field="exec")
    return cron, line.split(maxsplit=start + count)[-1]


def _refuse_user_column(command: str, is_program: Callable[[str], bool]) -> None:
    first, second, *_ = [*command.split(), ""]
    if not second or not re.fullmatch(r"[a-z_][\w-]*", first) or first in SHELL_WORDS:
        return
    try:
        is_user = bool(pwd.getpwnam(first))
    except KeyError:
        is_user = False
    # The user may not exist here, and a few names (man, sync, mail) are both a user and a program.
    leads_command = second in SHELL_WORDS or bool(COMMAND_START.match(second)) or is_program(second)
    if (is_user + (not is_program(first)) + leads_command) >= 2:
        raise Refusal(
            f"{quoted(first)} looks like the user column of a system crontab; commands run as the daemon's "
            "user, so remove it (if it is a program, give its full path)",
            "ambiguous",
            "exec",
        )


def _unescape(command: str) -> str:
    def piece(match: re.Match[str]) -> str:
        if match["bare"]:
            message = r"cron reads a bare % as a line break, and a shell as text; write \% or put it in quotes"
            raise Refusal(message, "ambiguous", "exec")
        return match[0].replace(r"\%", "%")

    return PERCENT.sub(piece, command)
