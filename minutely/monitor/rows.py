"""The rows that alerts keep in the database."""

import secrets
from typing import Any

from msgspec import field

from minutely.store.rows import Row

Body = dict[str, Any]


class Alert(Row):
    """An alert or a ping that is still to be delivered to one receiver."""

    table = "alerts"
    columns = ("url", "subject", "next_try_at", "tries")

    id: int
    url: str
    next_try_at: float = field(name="turn")
    created: float
    body: Body
    subject: str = ""  # This is what it is about, such as "job 3". One subject's alerts keep order.
    tries: int = 0
    is_file: bool = False  # If this is true, `url` is the path of a file that holds the URL.
    # An Apprise URL may stand for several services. These ones need not be tried again.
    done: tuple[int, ...] = ()
    # Every try is signed with this id, so that the receiver can tell a repeat.
    message_id: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def is_ping(self) -> bool:
        return "signal" in self.body


def subject_of_job(job_id: int) -> str:
    return f"job {job_id}"


class AlertState(Row):
    """What the receivers of one job have been told. The id is that of the job."""

    table = "alert_states"

    id: int
    # This has the time of the last alert of each event, until the job recovers.
    troubles: dict[str, float] = field(default_factory=dict)
    troubled_firing: int = 0  # This is the flow of the latest firing that had a trouble.
    alerted: tuple[float, ...] = ()  # These are the times of the alerts of the last hour.


# No job has the id 0. That row says whether the `late` alert, which is about all jobs, stands.
QUEUE_STATE_ID = 0


class Deadline(Row):
    """One firing of a job with a deadline, until that firing has ended."""

    table = "deadlines"
    columns = ("job", "flow", "alert_at")

    id: str
    job: int
    flow: int
    due: float
    ends_at: float
    alert_at: float | None  # This is `ends_at` until the alert is stored, and then None.
    set_back: float = 0  # The clock has been set back by so many seconds since the due time.


def deadline_id(job_id: int, flow: int) -> str:
    return f"{job_id}/{flow}"


class JoinWatch(Row):
    """How far the deadlines of a join, or of a step, have been checked. The id is the job's."""

    table = "join_watches"

    id: int
    checked_due: float = 0
    alerted_due: float = 0  # This is the due time of the last firing that was late with no run.


# This counter of the meta row moves with each change of the table `join_watches` by an edit.
# While the counter is absent, no step or join has a deadline, and no query looks for one.
FOLLOWER_DEADLINES = "follower deadlines"
