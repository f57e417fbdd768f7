from calls.sites import sites  # noqa: F401
