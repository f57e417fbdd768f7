"""A job as users define it.

To add a job field, declare it in `Spec` with a default and a description, and list it in
docs/api.md. The API, the command line, job files, export and OpenAPI all follow from that
declaration; core/fields.py reads it. Stored jobs need no migration, as they get the default.

Then use the field where it has its effect. A command gets its settings in
executors/start_requests.py, and overlap and retries are in core/decisions.py. docs/tour.md has the
whole checklist.
"""

from enum import Enum, auto
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from minutely.schedule import rules
from minutely.schedule.date_filter import NO_DATES, Dates

MAX_SHARDS = 1000
CALL_TIMEOUT_SECONDS = 300
DEFAULT_OUTPUT_LIMIT = 100_000_000
MAX_OUTPUT_LIMIT = 1_000_000_000
SECONDS_PER_PRIORITY = 60  # A minute in the queue is worth one point, so no run waits for ever.


class Kind(Enum):
    """What a field's type alone cannot say. It goes into the field's `Annotated`."""

    DURATION = auto()  # Stored as seconds, but may be written as "1h30m".
    SIZE = auto()  # Stored as bytes, but may be written as "20MB".
    LABEL = auto()  # One line of printable text, without spaces at its ends.
    COMMAND_ONLY = auto()  # Refused for a job that calls a URL.


def about(description: str) -> Meta:
    """The description of a field, as OpenAPI shows it."""
    return Meta(description=description)


Duration = Annotated[int | float, Kind.DURATION]
Label = Annotated[str, Meta(min_length=1, max_length=128), Kind.LABEL]
Id = Annotated[int, Meta(ge=1, lt=2**53)]
Priority = Annotated[int, Meta(ge=-1000, le=1000)]
Statuses = Annotated[tuple[Annotated[int, Meta(ge=0, le=599)], ...], Meta(max_length=600)]
Text = Annotated[str, Meta(min_length=1)]
Arguments = Annotated[tuple[str, ...], Meta(min_length=1)]
ShardCount = Annotated[int, Meta(ge=1, le=MAX_SHARDS)]
ShardTexts = Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SHARDS)]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
PeriodWord = Literal[
    "latest",
    "today",
    "yesterday",
    "this_hour",
    "last_hour",
    "this_week",
    "last_week",
    "this_month",
    "last_month",
]


# This is one struct and not two, since msgspec allows only one untagged struct in a union.
class ExplicitSecret(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A value that is always masked in output: the content of a file, or a stored secret."""

    file: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    secret: Text | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.secret is None):
            raise ValueError('write a secret as either {"file": PATH} or {"secret": VALUE}')


# A value of this type is write-only, in whichever field it stands. See core/secrets.py.
Secret = str | ExplicitSecret


class Call(Struct, forbid_unknown_fields=True):
    """An HTTP request that a job sends."""

    url: str
    method: Method | None = None
    headers: dict[str, Secret] = {}
    body: Any = None

    @property
    def default_method(self) -> Method:
        return "GET" if self.body is None else "POST"

    @property
    def verb(self) -> Method:
        """The method that is sent."""
        return self.method or self.default_method


class Spec(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """The definition of a job."""

    exec: Annotated[
        Text | Arguments | None,
        about("A command for the shell, or a list of a program and its arguments."),
    ] = None
    http: Annotated[Call | None, about("A URL to call, in place of exec.")] = None
    cron: Annotated[str | None, about('A schedule, such as "0 9 * * *" or "@manual".')] = None
    name: Annotated[Label | None, about("A unique name, which can stand for the id.")] = None
    project: Annotated[Label | None, about("A label to filter and count by.")] = None
    note: Annotated[str | None, about("A text of your own.")] = None
    timezone: Annotated[str, about("An IANA name. By default, the daemon's zone.")] = ""
    shell: Annotated[
        str, Kind.COMMAND_ONLY, about("The shell, with any flags. By default, /bin/sh.")
    ] = "/bin/sh"
    env: Annotated[
        dict[str, Secret], Kind.COMMAND_ONLY, about("Variables for the command. Write-only.")
    ] = {}
    cwd: Annotated[str | None, Kind.COMMAND_ONLY, about("The command's working folder.")] = None
    user: Annotated[Label | None, Kind.COMMAND_ONLY, about("The command's account.")] = None
    paused: Annotated[bool, about("Stops the schedule.")] = False
    timeout: Annotated[
        Duration | None,
        about("How long an attempt may take. By default a call has 300 s, and a command no limit."),
    ] = None
    retries: Annotated[int, Meta(ge=0, le=100), about("More attempts after a failure.")] = 0
    retry_delay: Annotated[
        Duration, about("The wait before the first retry, 10 s by default. It doubles each time.")
    ] = 10
    overlap: Annotated[
        Literal["skip", "wait", "replace", "allow"],
        about("What a firing does while an earlier run has not ended. By default, skip."),
    ] = "skip"
    catchup: Annotated[
        Literal["once", "none", "all"],
        about("Which missed firings run after downtime. By default, the latest one."),
    ] = "once"
    jitter: Annotated[Duration, about("Delays each start by a fixed offset, up to this long.")] = 0
    group: Annotated[Label | None, about("The group whose limit its runs count against.")] = None
    priority: Annotated[Priority, about("A run with a higher priority starts sooner.")] = 0
    after: Annotated[
        tuple[Id | Label, ...], Meta(max_length=2000), about("The jobs that it follows.")
    ] = ()
    on: Annotated[
        Literal["success", "failure", "always"],
        about("Which result of the followed jobs starts it. By default, success."),
    ] = "success"
    when: Annotated[str | None, about("A condition that must hold for it to run.")] = None
    period: Annotated[
        PeriodWord | dict[str, PeriodWord] | None,
        about("Which firings of the followed jobs a run needs: one word, or a word for each job."),
    ] = None
    shards: Annotated[
        ShardCount | ShardTexts, about("How many runs each firing has, or a text for each run.")
    ] = 1
    failover: Annotated[bool, about("Starts a lost run again.")] = False
    nodes: Annotated[
        tuple[Label, ...], Meta(max_length=100), about("The nodes or labels that may run it.")
    ] = ()
    notify: Annotated[
        Annotated[tuple[Secret, ...], Meta(max_length=10)] | None,
        about("URLs that get alerts, in place of the daemon's. Write-only."),
    ] = None
    ping: Annotated[Secret | None, about("A URL that hears of each start and end. Write-only.")] = (
        None
    )
    deadline: Annotated[
        Duration | None, about("Alerts if a run has not ended this long after its due time.")
    ] = None
    output_limit: Annotated[
        int,
        Meta(ge=1000, le=MAX_OUTPUT_LIMIT),
        Kind.SIZE,
        about("Up to so many bytes, an attempt's output is kept whole. By default, 100 MB."),
    ] = DEFAULT_OUTPUT_LIMIT
    starts: Annotated[str | None, about("A date or a time before which it does not fire.")] = None
    ends: Annotated[str | None, about("A date or a time after which it does not fire.")] = None
    # Python keeps the word `except` for itself.
    excluded: Annotated[
        tuple[Text, ...],
        Meta(max_length=1000),
        about('Dates, ranges and holidays, such as "holidays:DE", on which it does not fire.'),
    ] = field(default=(), name="except")
    max_delay: Annotated[
        Duration | None, about("A scheduled run that cannot start within this long is skipped.")
    ] = None
    success: Annotated[Statuses, about("Exit or HTTP statuses that also count as success.")] = ()
    no_retry: Annotated[Statuses, about("Exit or HTTP statuses that get no further attempt.")] = ()

    @property
    def dates(self) -> Dates:
        if self.starts is None and self.ends is None and not self.excluded:
            return NO_DATES
        return Dates(self.starts, self.ends, self.excluded)

    @property
    def schedule(self) -> rules.Schedule:
        """When the job fires: the times of `cron`, without those that its dates take out."""
        return rules.parse(self.cron or "@manual", self.timezone, self.dates)

    def has_macro(self, macro: str) -> bool:
        """Whether `cron` has a word such as "@at". This also works if it cannot be parsed."""
        return macro in (self.cron or "").lower()

    @property
    def timeout_seconds(self) -> float | None:
        """The timeout that applies. A call always has one."""
        if self.http and self.timeout is None:
            return CALL_TIMEOUT_SECONDS
        return self.timeout
