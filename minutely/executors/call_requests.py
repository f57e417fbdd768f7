"""A run of an `http` job becomes a request."""

from collections.abc import Mapping
from typing import Any

import msgspec

from minutely.core import secrets
from minutely.errors import Refusal
from minutely.executors.base import Claim
from minutely.http.outgoing import Request
from minutely.http.signing import Signer
from minutely.schedule.times import iso
from minutely.store.rows import Run, Variable
from minutely.store.spec import Call


def for_claim(claim: Claim, database_id: str, signer: Signer) -> tuple[Request, list[str]]:
    """Return the request, and the secrets in it, which the response may echo."""
    call = claim.job.spec.http
    assert call
    message_id = _message_id(claim.run, database_id)
    headers = {"Idempotency-Key": message_id} | _headers_about(claim.run)
    body = _with_variables(call.body, claim.variables, claim.run)
    content = None
    if isinstance(body, str):
        headers["Content-Type"] = "text/plain; charset=utf-8"
        content = body.encode()
    elif body is not None:
        headers["Content-Type"] = "application/json"
        content = msgspec.json.encode(body)
    own_headers = _revealed_headers(call)
    to_mask = secrets.to_mask_in_headers(call.headers, own_headers)
    for variable in claim.variables.values():
        to_mask += variable.secrets
    request = Request(call.verb, call.url, headers | own_headers, content)
    return signer.sign(request, message_id), to_mask


def _message_id(run: Run, database_id: str) -> str:
    """All attempts of a run share this. It has the due time, as a restored backup reuses ids."""
    return f"{database_id}-{run.id}-{int(run.due)}"


def _headers_about(run: Run) -> dict[str, str]:
    headers = {
        "Minutely-Job": str(run.job),
        "Minutely-Run": str(run.id),
        "Minutely-Due": iso(run.due, run.zone),
        "Minutely-Due-Date": run.date,
    }
    if run.shards > 1:
        headers["Minutely-Shard"] = str(run.shard)
        headers["Minutely-Shards"] = str(run.shards)
    return headers


def _with_variables(body: Any, variables: Mapping[str, Variable], run: Run) -> Any:
    """Put the run's variables in the body, under "vars", if the body has a place for them."""
    if not variables:
        return body
    fields = {} if body is None else body
    if isinstance(fields, dict) and isinstance(fields.get("vars", {}), dict):
        values = {name: variable.value for name, variable in variables.items()}
        return fields | {"vars": fields.get("vars", {}) | values}
    # Whoever gave variables by hand meant them to be sent. A later step need not use its own.
    if run.trigger == "manual" and run.job == run.root:
        raise Refusal("the body has no place for vars; make it, and any vars in it, an object")
    return body


def _revealed_headers(call: Call) -> dict[str, str]:
    headers = {name: secrets.reveal(value) for name, value in call.headers.items()}
    for name, text in headers.items():
        if not text.isprintable():
            raise Refusal(
                f"the file for the header {name} holds a line break,"
                " or another character that HTTP forbids"
            )
    return headers
