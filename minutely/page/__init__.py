"""The web page. Its scripts call the public API. Its files hold no data, so they need no token."""

import json

from flask import Blueprint, Response

from minutely.core.fields import FIELDS
from minutely.core.service import Service
from minutely.http.web import requires
from minutely.store.spec import Spec

routes = Blueprint("page", __name__, static_folder="static")


@routes.get("/")
@requires("nobody")
def show_page() -> Response:
    """The web page."""
    return routes.send_static_file("index.html")


@routes.get("/static/fields.js")
@requires("nobody")
def show_fields() -> Response:
    """What the declarations of a job's fields say, so that the scripts need no lists of fields."""
    defaults = Spec()
    constants = {
        "DURATION_FIELDS": [name for name, field in FIELDS.items() if field.is_duration],
        "SIZE_FIELDS": [name for name, field in FIELDS.items() if field.is_size],
        "COMMAND_ONLY_DEFAULTS": {
            name: getattr(defaults, field.attribute)
            for name, field in FIELDS.items()
            if field.is_command_only
        },
    }
    lines = [f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items()]
    return Response("".join(lines), mimetype="text/javascript")


def plug(service: Service) -> None:
    service.blueprints.append(routes)
