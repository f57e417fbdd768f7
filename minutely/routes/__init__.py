"""Every call but /jobs, which is in api.py. Importing a module here declares its routes."""

from minutely.routes import cluster, runs, schedules, status

__all__ = ["cluster", "runs", "schedules", "status"]
