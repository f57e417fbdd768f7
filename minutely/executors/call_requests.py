"""A run becomes a request."""

from collections.abc import Mapping

import msgspec

from minutely.core.secrets import SECRET_HEADER, reveal
from minutely.errors import Refusal
from minutely.http.outgoing import Request
from minutely.keeper.output import MIN_SECRET_LENGTH
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run, Variable


def request_for(
    run: Run, job: Job, given: Mapping[str, Variable], database_id: str
) -> tuple[Request, list[str]]:
    """With the secrets in it, which the answer may echo."""
    call = job.spec.http
    assert call
    headers = {
        "Idempotency-Key": f"{database_id}-{run.id}-{int(run.due)}",  # A restored backup uses run ids again.
        "Minutely-Job": str(job.id),
        "Minutely-Run": str(run.id),
        "Minutely-Due": iso(run.due, run.zone),
        "Minutely-Due-Date": run.date,
    }
    if run.shards > 1:
        headers |= {"Minutely-Shard": str(run.shard), "Minutely-Shards": str(run.shards)}
    body = call.body
    if (
        given
        and isinstance(body, dict | None)
        and isinstance(own := (body or {}).get("vars", {}), dict)
    ):
        body = (body or {}) | {
            "vars": own | {name: variable.value for name, variable in given.items()}
        }
    elif (
        given and run.trigger == "manual" and run.job == run.root
    ):  # A later step need not use what it inherits.
        raise Refusal("the body has no place for vars; make it, and any vars in it, an object")
    if body is not None:
        headers["Content-Type"] = (
            "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
        )
        body = body.encode() if isinstance(body, str) else msgspec.json.encode(body)
    secrets = [secret for variable in given.values() for secret in variable.secrets]
    for name, value in call.headers.items():
        headers[name] = text = reveal(value)
        if not text.isprintable():
            raise Refusal(
                f"the file for the header {name} holds a line break, or another character that HTTP forbids"
            )
        credential = text.rpartition(" ")[2]  # Without its "Bearer".
        if not isinstance(value, str) or (
            SECRET_HEADER.search(name) and len(credential) >= MIN_SECRET_LENGTH
        ):
            secrets += [text, credential]
    return Request(call.verb, call.url, headers, body), secrets
