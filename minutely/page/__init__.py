"""The web page. Its scripts call the public API. Its files hold no data, so they need no token."""

from flask import Blueprint, Response

from minutely.core.service import Service
from minutely.http.web import requires

routes = Blueprint("page", __name__, static_folder="static")


@routes.get("/")
@requires("nobody")
def show_page() -> Response:
    """The web page."""
    return routes.send_static_file("index.html")


def plug(service: Service) -> None:
    service.blueprints.append(routes)
