"""The part of the step to format 3 that concerns jobs which follow other flows."""

from minutely.store.session import Session


def convert(db: Session) -> None:
    """The tables are those of format 3, and the documents still have the fields of format 2."""
