"""gunicorn reads this by itself, so that `gunicorn app:app` serves as `python app.py` does."""

from minutely import server, settings

globals().update(server.options(settings.load([])))
