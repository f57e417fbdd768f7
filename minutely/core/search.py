"""The job queries are in store/search.py."""

from minutely.store.search import CONNECTED, JobFilter, count_jobs, flags

__all__ = ["CONNECTED", "JobFilter", "count_jobs", "flags"]
