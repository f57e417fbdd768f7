"""Which schema of a PostgreSQL database holds the installation.

An app that shares the database may have tables of the same names, so a new installation gets a
schema of its own. An existing one is found by its tables, wherever the search path points today.
"""

from typing import NamedTuple

from minutely.errors import Refusal
from minutely.store.session import Connection

OWN_SCHEMA = "minutely"
# Every format has these three tables.
SCHEMAS = """SELECT nspname,
    (SELECT COUNT(*) = 3 FROM pg_class
        WHERE relnamespace = pg_namespace.oid AND relname IN ('meta', 'tallies', 'group_limits')),
    has_schema_privilege(oid, 'USAGE'),
    has_schema_privilege(oid, 'CREATE')
    FROM pg_namespace ORDER BY nspname"""
NAME_ONE = "name a schema in --database, with ?options=-csearch_path%3DNAME"


class Schema(NamedTuple):
    name: str
    has_installation: bool
    may_use: bool
    may_create_tables: bool


def find_or_create(connection: Connection, is_path_given: bool) -> tuple[str, bool]:
    """The schema's name, and whether the installation is new.

    If the user gave a search path with the connection, only the schemas on that path count.
    """
    schemas = {row[0]: Schema(*row) for row in connection.query(SCHEMAS, [])}
    names_on_path = connection.query("SELECT unnest(current_schemas(false))", [])
    path = [schemas[name] for (name,) in names_on_path]
    for schema in path:
        if schema.has_installation:
            return schema.name, False
    if is_path_given:
        return _first_on_path(path, "create the schema that --database names"), True
    elsewhere = _find_off_path(list(schemas.values()))
    if elsewhere:
        return elsewhere.name, False
    if _make_own_schema(connection, schemas):
        return OWN_SCHEMA, True
    return _first_on_path(path, advice(connection)), True


def advice(connection: Connection) -> str:
    """What to do when there is no place for the tables."""
    role = connection.query("SELECT quote_ident(current_user)", [])[0][0]
    return (
        f"have the database's owner run `CREATE SCHEMA {OWN_SCHEMA} AUTHORIZATION {role}`, "
        f"or {NAME_ONE}"
    )


def _find_off_path(schemas: list[Schema]) -> Schema | None:
    """The installation in the schema `minutely`, or else the only one that this role may use."""
    installed = {schema.name: schema for schema in schemas if schema.has_installation}
    own = installed.get(OWN_SCHEMA)
    if own and not own.may_use:
        raise Refusal(
            f"the installation is in the schema {OWN_SCHEMA}, which this role may not use; "
            f"connect as its owner, or {NAME_ONE}"
        )
    if own:
        return own
    usable = [name for name in installed if installed[name].may_use]
    if len(usable) > 1:
        names = ", ".join(usable)
        raise Refusal(f"the database has several installations (in {names}); {NAME_ONE}")
    return installed[usable[0]] if usable else None


def _first_on_path(path: list[Schema], remedy: str) -> str:
    if not path or not path[0].may_create_tables:
        raise Refusal(f"cannot set up the database: there is no schema for its tables; {remedy}")
    return path[0].name


def _make_own_schema(connection: Connection, schemas: dict[str, Schema]) -> bool:
    """Create the schema `minutely` if need be. False if this role can have no tables there."""
    if OWN_SCHEMA in schemas:
        return schemas[OWN_SCHEMA].may_create_tables
    may_create = connection.query("SELECT has_database_privilege(current_database(), 'CREATE')", [])
    if not may_create[0][0]:
        return False
    connection.change(f"CREATE SCHEMA {OWN_SCHEMA}", [])
    return True
