"""The web page. Its files hold no data, so they are open to all; its scripts call the public API."""

from typing import Annotated

from flask import Blueprint, Response

from minutely.core.service import Service
from minutely.http.web import needs

routes = Blueprint("page", __name__, static_folder="static")


@routes.get("/")
@needs("nobody")
def show_page() -> Annotated[Response, "text/html"]:
    """The web page."""
    return routes.send_static_file("index.html")


def plug(service: Service) -> None:
    service.blueprints.append(routes)
