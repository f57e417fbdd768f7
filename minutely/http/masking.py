"""Says which of a job's values would be masked in its output, so that a form can show that."""

from collections.abc import Callable, Mapping
from typing import Literal

from flask import Blueprint, Response, jsonify
from msgspec import Struct

from minutely.core import secrets
from minutely.core.jobs import find_job
from minutely.http.inputs import read_body
from minutely.http.web import documented, reading
from minutely.store.spec import Id, Secret, Spec

Extent = Literal["whole", "part", "none"]
Values = Mapping[str, Secret]
Rule = Callable[[Values, Mapping[str, str]], list[str]]

routes = Blueprint("masking", __name__)


class MaskingQuestion(Struct, forbid_unknown_fields=True):
    job: Id | str | None = None
    env: dict[str, Secret] = {}
    headers: dict[str, Secret] = {}


class MaskingView(Struct):
    env: dict[str, Extent]
    headers: dict[str, Extent]


@routes.post("/masking")
@documented(body=MaskingQuestion, returns=MaskingView)
def explain_masking() -> Response:
    """Say how much of each variable and header is masked in output. This changes nothing."""
    question = read_body(MaskingQuestion)
    stored = Spec()
    if question.job is not None:
        with reading() as db:
            stored = find_job(db, str(question.job)).spec
    stored_headers = stored.http.headers if stored.http else {}
    env = _extents(question.env, stored.env, secrets.to_mask_in_env)
    headers = _extents(question.headers, stored_headers, secrets.to_mask_in_headers)
    return jsonify(MaskingView(env, headers))


def _extents(given: Values, stored: Values, to_mask: Rule) -> dict[str, Extent]:
    extents = {}
    for name, value in given.items():
        meant = stored.get(name, "") if value == secrets.MASK else value
        extents[name] = _extent(name, meant, to_mask)
    return extents


def _extent(name: str, value: Secret, to_mask: Rule) -> Extent:
    if not isinstance(value, str):
        return "whole"
    masked = to_mask({name: value}, {name: value})
    if value in masked:
        return "whole"
    return "part" if masked else "none"
