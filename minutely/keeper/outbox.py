"""What the keeper has yet to tell the daemon: statuses, and lines for the log."""

from collections import Counter
from typing import Any

from minutely.keeper import messages
from minutely.keeper.messages import Message, Status

MAX_OUTPUT_BYTES_IN_BATCH = 2 << 20
MAX_LOG_BYTES = 4 << 20
# Once the log's room is half used, a run that has more than this waiting gets no more of it.
FAIR_SHARE_BYTES = 16 << 10
ENTRY_BYTES = 300  # About what an entry takes, apart from its lines.


class Outbox:
    def __init__(self) -> None:
        self.results: dict[str, Status] = {}  # By attempt id, until the daemon has stored them.
        self.log_entries: list[Message] = []
        self._unsent: dict[str, Status] = {}  # The latest status of each attempt.
        self._log_bytes = 0
        self._log_bytes_of_run: Counter[int] = Counter()
        self._runs_with_dropped_lines: set[int] = set()

    @property
    def is_empty(self) -> bool:
        return not self._unsent and not self.log_entries

    def report(self, status: Status) -> None:
        self._unsent[status.attempt_id] = status
        if status.ended:
            self.results[status.attempt_id] = status

    def resend_results(self) -> None:
        self._unsent.update(self.results)

    def log(self, event: str, fields: dict[str, Any]) -> None:
        """Add an entry about a run, if there is room. The stored output does not depend on it."""
        run = fields["run"]
        if self._has_room_for(run):
            size = len(fields.get("lines", b"")) + ENTRY_BYTES
            self._log_bytes += size
            self._log_bytes_of_run[run] += size
            self.log_entries.append(("log", event, fields))
        elif run not in self._runs_with_dropped_lines:
            self._runs_with_dropped_lines.add(run)
            message = f"dropped lines of run {run} from this log: they came faster than it was read"
            self.log_entries.append(("log", "error", {"message": message}))

    def take_batch(self) -> list[Message]:
        """Remove and return the whole log, and the statuses that are most urgent."""
        batch = self.log_entries
        self.log_entries = []
        self._log_bytes = 0
        self._log_bytes_of_run.clear()
        self._runs_with_dropped_lines.clear()
        for status in messages.most_urgent(list(self._unsent.values()), MAX_OUTPUT_BYTES_IN_BATCH):
            del self._unsent[status.attempt_id]
            batch += status.as_messages()
        return batch

    def _has_room_for(self, run: int) -> bool:
        if self._log_bytes < MAX_LOG_BYTES // 2:
            return True
        return self._log_bytes < MAX_LOG_BYTES and self._log_bytes_of_run[run] < FAIR_SHARE_BYTES
