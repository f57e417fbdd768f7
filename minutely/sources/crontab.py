"""Reads a crontab as people write them for Debian's cron, cronie, busybox and supercronic.

Each line is blank, a comment, a variable or a job. Where those daemons would read a line in
different ways, the line is refused, and the error shows how to write each meaning.
"""

import pwd
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from minutely.core.jobs import MAX_BATCH
from minutely.errors import Refusal, quoted
from minutely.schedule import rules, times
from minutely.schedule.fields import DAY_NAMES, LONG_NAME
from minutely.sources.reading import MAX_BYTES, Reading, at_line, stated_format

NAME_COMMENT = re.compile(r"#\s*name:\s*(?P<name>.*)")
VARIABLE = re.compile(r"(?:export\s+)?(?P<name>[A-Za-z_][\w.-]*)\s*=\s*(?P<value>.*)")
# This starts like a variable, but is a job whose schedule names its zone.
JOB_WITH_ZONE = re.compile(r"(?:CRON_)?TZ=\S+\s+[\d*@].*")
WHOLE_JOB = re.compile(r"\s*(?:@[a-z]+\s+|(?:[\d*]\S*\s+){3}(?:\S+\s+){2})\S")

WEEKDAY_VALUE = rf"(?:[\d*?]+|{'|'.join(DAY_NAMES)}|{LONG_NAME.pattern})L?"
WEEKDAY_FIELD = re.compile(rf"{WEEKDAY_VALUE}(?:[-,/#]{WEEKDAY_VALUE})*|L", re.IGNORECASE)
YEAR_FIELD = re.compile(r"(?:\*|\d{4})[\d,/-]*")
REST_OF_A_TIME = re.compile(r"(?:\d+[smhd])+|\d\d?:\d\d\S*")

# A word that could be an account, and after it a word that could start a command.
ACCOUNT_AND_COMMAND = re.compile(r"(?P<account>[A-Za-z_][\w.-]*)\s+(?:-n\s+)?[^\s&|;<>#-]")
# cronie's -n means "mail only if the command fails", which is how alerts work anyway.
MAIL_OPTION = re.compile(r"^-n\s+")

# This finds the parts of a command in which any character is plain text. A % or a character
# beyond ASCII that lies in none of those parts is "bare".
COMMAND_PART = re.compile(
    r"""
      \\.                           # an escaped character
    | '[^']*'                       # single quotes
    | "(?:\\.|[^"\\])*"             # double quotes
    | \+%[!\#-%*-:=?-_a-{}~]*       # a format for date, such as +%F
    | [ \t]\#.*                     # a comment
    | (?P<bare>%|[^\t -~])
    """,
    re.VERBOSE,
)
# Emoji and some scripts are spelled with invisible joiners and tags, which never follow ASCII.
JOINER = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d\U000e0020-\U000e007f]")
INVISIBLE_CATEGORIES = ("Cc", "Cf", "Zl", "Zp", "Zs")

NO_EFFECT = (
    "MAILTO",
    "MAILFROM",
    "CONTENT_TYPE",
    "CONTENT_TRANSFER_ENCODING",
    "MLS_LEVEL",
    "XDG_SESSION_CLASS",
)
FIELD_OF_VARIABLE = {"CRON_TZ": "timezone", "SHELL": "shell", "HOME": "cwd"}


def read(text: str, format: str | None = None, stays_in_folder: bool = False) -> Reading:
    """Read a crontab whose lines end in "\\n". A bad line is added to the result's `errors`.

    `format` is "system" for a file with a user column, and "user" for one without. Commands start
    in their home folder, as under cron, unless `stays_in_folder` is set, as under supercronic.
    """
    reader = Reader(format or stated_format(text), stays_in_folder)
    for number, lines in _continued_lines(text):
        try:
            reader.read_line(number, _join(lines))
        except Refusal as refusal:
            reader.reading.errors.append(at_line(refusal, number))
        reader.check_size(number)
    reader.drop_name()
    return reader.reading


class Reader:
    """Reads line after line, and remembers what applies to the lines below."""

    def __init__(self, format: str | None, stays_in_folder: bool) -> None:
        self.format = format
        self.stays_in_folder = stays_in_folder
        self.job_lines: list[int] = []
        self.reading = Reading(line_of=lambda item, field: self.job_lines[item], is_crontab=True)
        self.env: dict[str, str] = {}
        self.env_size = 0
        self.copied_size = 0  # Each job gets its own copy of the variables above it.
        self.name: str | None = None  # From a comment, for the next job.
        self.name_line = 0
        self.plain_words: set[str] = set()  # First words of commands that are no accounts.

    def read_line(self, number: int, line: str) -> None:
        if not line or line.startswith("#"):
            self._read_comment(number, line)
            return
        _refuse_invisible(" ".join(line.split()))  # Any kind of space may part the fields.
        variable = _match_variable(line)
        if variable:
            self._read_variable(number, variable["name"], variable["value"])
        else:
            self._read_job(number, line.removeprefix("-"))  # To cronie, - means "do not log".

    def drop_name(self) -> None:
        """A name must not slip down to another job when its own line is commented out."""
        if self.name is not None:
            self._note(self.name_line, "this name is not used; put it directly above a job's line")
        self.name = None

    def check_size(self, number: int) -> None:
        count = len(self.job_lines) + len(self.reading.errors)
        if count > MAX_BATCH or self.copied_size > 2 * MAX_BYTES:
            limits = f"{MAX_BATCH} jobs, with {2 * MAX_BYTES >> 20} MiB of variables between them"
            raise at_line(Refusal(f"a crontab holds at most {limits}", "too_large"), number)

    def _note(self, number: int, note: str) -> None:
        self.reading.notes.append(f"line {number}: {note}")

    def _read_comment(self, number: int, line: str) -> None:
        self.drop_name()
        comment = NAME_COMMENT.fullmatch(line)
        if comment:
            self.name = comment["name"]
            self.name_line = number

    def _read_variable(self, number: int, name: str, written: str) -> None:
        value = _unquote(written)
        if name == "CRON_TZ" and value:
            times.zone(value)
        if name == "RANDOM_DELAY" and not re.fullmatch(r"[0-9]{0,4}", value):
            raise Refusal("RANDOM_DELAY is a number of minutes")
        self.env[name] = value
        self.env_size += len(name) + len(value) + 20
        note = _note_on_variable(name, value)
        if note:
            self._note(number, note)

    def _read_job(self, number: int, line: str) -> None:
        job = _fields_from_variables(self.env)
        if self.name is not None:
            job["name"] = self.name
            self.name = None
        job["cron"], command = _split_schedule(line)
        _refuse_invisible(command)
        if self.format == "system":
            job["user"], command = re.split(r"\s+|$", command, maxsplit=1)
        elif self.format is None:
            self._refuse_user_column(command)
        job["exec"] = _unescape_percent(MAIL_OPTION.sub("", command))
        if self.format == "system" or "HOME" in self.env or not self.stays_in_folder:
            job.setdefault("cwd", "~")
        if "\\\\" in line:
            self._note(number, r"\\ stays as it is, where Debian's cron makes it \ ")
        self.reading.jobs.append(job)
        self.job_lines.append(number)
        self.copied_size += self.env_size

    def _refuse_user_column(self, command: str) -> None:
        """Stop a system crontab from being read as a user's. This never chooses the format."""
        start = ACCOUNT_AND_COMMAND.match(command)
        if not start or start["account"] in self.plain_words:
            return
        try:
            pwd.getpwnam(start["account"])
        except KeyError:
            self.plain_words.add(start["account"])
            return
        raise Refusal(
            f"{quoted(start['account'])} may be an account or a program; add the line "
            '"# format: system" if the file has a user column, or else "# format: user"',
            "ambiguous",
        )


def _continued_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number, with that line and those that continue it.

    As in busybox, a job's line that ends in a backslash continues on the next line.
    """
    lines: list[str] = []
    first_number = 1
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        lines.append(line)
        if not (_ends_in_backslash(line) and _is_job(lines[0].strip())):
            yield first_number, lines
            lines = []
            first_number = number + 1
    if lines:
        yield first_number, lines


def _join(lines: list[str]) -> str:
    last = lines[-1]
    if _ends_in_backslash(last) and _is_job(lines[0].strip()):
        raise Refusal("the file ends after a backslash; finish the command, or remove it")
    if len(lines) == 1:
        return last.strip()
    if any(WHOLE_JOB.match(line) for line in lines[1:]):
        raise Refusal(
            "a backslash continues this line, but the next line is a job of its own; "
            "remove the backslash, or write both on one line",
            "ambiguous",
        )
    beginning = "".join(line.removesuffix("\\") for line in lines[:-1])
    return (beginning + last).strip()


def _ends_in_backslash(line: str) -> bool:
    """Two backslashes are an escaped one, and do not count."""
    count = len(line) - len(line.rstrip("\\"))
    return count % 2 == 1


def _is_job(line: str) -> bool:
    return not line.startswith("#") and not _match_variable(line)


def _match_variable(line: str) -> re.Match[str] | None:
    return None if JOB_WITH_ZONE.fullmatch(line) else VARIABLE.fullmatch(line)


def _unquote(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _note_on_variable(name: str, value: str) -> str | None:
    if name in NO_EFFECT and value:
        return f"{name} has no effect; output is kept with each run, and --notify sends alerts"
    if name == "TZ":
        return "TZ is only passed to the commands; CRON_TZ sets the zone of the schedules"
    if re.search(r"\$\{?(PATH|HOME)|^~/", value):
        return f"{name} is not expanded, as in cron"
    return None


def _fields_from_variables(env: dict[str, str]) -> dict[str, Any]:
    job: dict[str, Any] = {"env": env.copy()}
    for variable, field in FIELD_OF_VARIABLE.items():
        if env.get(variable):
            job[field] = env[variable]
    if env.get("RANDOM_DELAY"):
        job["jitter"] = env["RANDOM_DELAY"] + "m"
    return job


def _split_schedule(line: str) -> tuple[str, str]:
    """Split a job's line into its schedule and the rest."""
    words = line.split()
    prefix = 1 if JOB_WITH_ZONE.fullmatch(line) else 0
    count = prefix + _schedule_length(words[prefix:])
    if len(words) <= count:
        message = "a line is a schedule of five fields and a command, or else NAME=value"
        raise Refusal(message, field="exec")
    return " ".join(words[:count]), line.split(maxsplit=count)[-1]


def _schedule_length(words: list[str]) -> int:
    """How many of a line's words are its schedule."""
    if words and words[0].startswith("@"):
        return _macro_length(words)
    if len(words) <= 5 or not WEEKDAY_FIELD.fullmatch(words[5]):
        return 5
    if len(words) > 6 and YEAR_FIELD.fullmatch(words[6]):
        return 7
    if "?" not in words[:6]:
        _refuse_unclear_sixth_field(words[:6])
    return 6


def _macro_length(words: list[str]) -> int:
    if words[0].lower() not in ("@every", "@at", "@in"):
        return 1
    if len(words) > 2 and REST_OF_A_TIME.fullmatch(words[2]):
        message = (
            'in a crontab, a time has no spaces; write "@every 1h30m" or "@at 2090-03-01T09:00"'
        )
        raise Refusal(message, "ambiguous", "cron")
    return 2


def _refuse_unclear_sixth_field(fields: list[str]) -> None:
    """A sixth field is the weekday after seconds. But * could be a year, and MON a program."""
    five = " ".join(fields[:5])
    sixth = fields[5]
    if sixth == "*":
        rules.parse(" ".join(fields), "UTC")  # "Too frequent" would be the more useful error.
        problem = "a sixth field may mean that seconds come first or that years come last"
        fix = f'write five fields: "{" ".join(fields[1:])}" or "{five}"'
        raise Refusal(f"in a crontab, {problem}; {fix}", "ambiguous", "cron")
    if sixth.isalpha():
        with_seconds = " ".join([*fields[:3], "?", *fields[4:]])
        fix = f'write "{with_seconds}" for seconds first, or "{five} command {sixth}"'
        problem = f"{quoted(sixth)} may be a sixth field or a program"
        raise Refusal(f"{problem}; {fix}", "ambiguous", "cron")


def _unescape_percent(command: str) -> str:
    def unescape(part: re.Match[str]) -> str:
        if part["bare"] == "%":
            problem = "cron reads a bare % as a line break, and a shell as text"
            raise Refusal(rf"{problem}; write \% or put it in quotes", "ambiguous", "exec")
        return part[0].replace(r"\%", "%")

    return COMMAND_PART.sub(unescape, command) if "%" in command else command


def _refuse_invisible(text: str) -> None:
    """Outside quotes, a character such as a no-break space makes a command other than it looks."""
    if text.isprintable():
        return
    for part in COMMAND_PART.finditer(JOINER.sub("", text)):
        character = part["bare"]
        if character and unicodedata.category(character) in INVISIBLE_CATEGORIES:
            problem = f"U+{ord(character):04X} is an invisible character"
            raise Refusal(f"{problem}; type it again, or quote it", "ambiguous")
