"""/runs/ID/output: reading, searching and downloading what an attempt printed."""

import hmac
from collections.abc import Iterator
from itertools import islice
from typing import Annotated
from urllib.parse import urlencode

import msgspec
from flask import Blueprint, Response, current_app, jsonify
from msgspec import Meta, Struct

from minutely.core.checks import as_id
from minutely.errors import Refusal
from minutely.http import scope
from minutely.http.inputs import read_query
from minutely.http.web import documented, open_to_app, reading, requires
from minutely.output import searching
from minutely.output.reading import StoredOutput
from minutely.store.rows import Run
from minutely.store.session import Session
from minutely.store.spec import Id

routes = Blueprint("output", __name__)

TICKET_SECONDS = 60

Offset = Annotated[int, Meta(ge=0, lt=2**53)]
Length = Annotated[int, Meta(ge=1, lt=2**53)]


class OutputRange(Struct, forbid_unknown_fields=True):
    """At most `limit` bytes from `offset` on, or else the `tail` bytes before `end`."""

    attempt: Id | None = None
    offset: Offset | None = None
    limit: Length | None = None
    tail: Length | None = None
    end: Offset | None = None


class OutputSearch(Struct, forbid_unknown_fields=True):
    q: Annotated[str, Meta(max_length=1000)]
    attempt: Id | None = None
    offset: Offset = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class FoundLine(Struct):
    offset: int
    text: str


class FoundLines(Struct):
    matches: list[FoundLine]
    next_offset: int | None
    size: int


class WhichAttempt(Struct, forbid_unknown_fields=True):
    attempt: Id | None = None


class DownloadLink(Struct):
    url: str


class Download(Struct, forbid_unknown_fields=True):
    attempt: Id
    expires: Offset
    ticket: str


@routes.get("/runs/<id>/output")
@open_to_app
@documented(query=OutputRange, returns="text/plain")
def show_output(id: str) -> Response:
    """Read a run's output, or a part of it. X-Next-Offset says where to go on."""
    query = read_query(OutputRange)
    if query.tail and (query.offset is not None or query.limit):
        raise Refusal("give either tail, or offset and limit", field="tail")
    with reading() as db:
        run = scope.find_run(db, id)
        output = StoredOutput(db, run, _attempt_of(run, query.attempt))
        start, end = _range_of(db, output, query)
    return _text_response(output, start, end)


@routes.get("/runs/<id>/output/search")
@open_to_app
@documented(query=OutputSearch, returns=FoundLines)
def search_output(id: str) -> Response:
    """Find the lines of a run's output that hold some text, whatever the case of A to Z."""
    query = read_query(OutputSearch)
    if "\n" in query.q:
        raise Refusal("q holds a line break; search for a part of one line", field="q")
    with reading() as db:
        run = scope.find_run(db, id)
        output = StoredOutput(db, run, _attempt_of(run, query.attempt))

    def answer() -> Iterator[bytes]:
        """This runs after the view has returned, so a long search holds up no other request."""
        yield msgspec.json.encode(_search(output, query)) + b"\n"

    return Response(answer(), mimetype="application/json")


@routes.get("/runs/<id>/output/link")
@documented(query=WhichAttempt, returns=DownloadLink)
def link_to_output(id: str) -> Response:
    """Get an address at which a browser can download this output for a minute, with no token."""
    query = read_query(WhichAttempt)
    with reading() as db:
        run = scope.find_run(db, id)
        attempt = _attempt_of(run, query.attempt)
        expires = int(db.now) + TICKET_SECONDS
    ticket = _ticket(run.id, attempt, expires)
    parameters = urlencode({"attempt": attempt, "expires": expires, "ticket": ticket})
    return jsonify(DownloadLink(f"runs/{run.id}/output/download?{parameters}"))


@routes.get("/runs/<id>/output/download")
@requires("nobody")
@documented(query=Download, returns="text/plain")
def download_output(id: str) -> Response:
    """Download an output, at the address that /runs/ID/output/link gave."""
    query = read_query(Download)
    refusal = Refusal("this link is wrong or has expired; ask for a new one", "forbidden")
    expected = _ticket(as_id(id), query.attempt, query.expires)
    if not hmac.compare_digest(query.ticket.encode(), expected.encode()):
        raise refusal
    with reading() as db:
        run = db.get(Run, as_id(id))
        if run is None or db.now > query.expires:
            raise refusal
        output = StoredOutput(db, run, query.attempt)
    response = _text_response(output, 0, output.size)
    file_name = f"run-{run.id}-attempt-{query.attempt}.log"
    response.headers["Content-Disposition"] = f'attachment; filename="{file_name}"'
    return response


def _attempt_of(run: Run, asked_for: int | None) -> int:
    attempt = asked_for or run.attempt
    if attempt > run.attempt:
        raise Refusal(f"run {run.id} has had no attempt {attempt}", "not_found", "attempt")
    return attempt


def _range_of(db: Session, output: StoredOutput, query: OutputRange) -> tuple[int, int]:
    """A length that ends in a gap takes in the whole gap, so that paging gets past it at once."""
    end = output.size if query.end is None else min(query.end, output.size)
    if query.tail:
        start, _ = output.gap_around(db, max(end - query.tail, 0))
        return start, end
    start = query.offset or 0
    if query.limit:
        _, end_by_limit = output.gap_around(db, start + query.limit)
        end = min(end, end_by_limit)
    return start, max(start, end)


def _text_response(output: StoredOutput, start: int, end: int) -> Response:
    pieces = (piece.data for piece in output.read(start, end))
    body = pieces if output.needs_chunks(start, end) else b"".join(pieces)
    headers = {"X-Offset": str(start), "X-Next-Offset": str(end), "X-Output-Size": str(output.size)}
    return Response(body, headers=headers, mimetype="text/plain")


def _search(output: StoredOutput, query: OutputSearch) -> FoundLines:
    all_matches = searching.search(output.read(query.offset, output.size), query.q.encode())
    matches = list(islice(all_matches, query.limit))
    lines = [FoundLine(match.offset, match.text.decode(errors="replace")) for match in matches]
    next_offset = matches[-1].line_end if len(matches) == query.limit else None
    return FoundLines(lines, next_offset, output.size)


def _ticket(run_id: int | None, attempt: int, expires: int) -> str:
    """Every worker and every node has the full token, so each can check the others' tickets."""
    ticket: str = current_app.extensions["access"].sign(f"output {run_id} {attempt} {expires}")
    return ticket
