"""What DuckDB holds in memory, where no hook sees it being read."""

import functools
import os
from typing import Any

from . import _native, _sql_clock

_EXTENSIONS = "select extension_name from duckdb_extensions() where loaded order by all"
_SETTINGS = "select name, value from duckdb_settings()"
_FUNCTIONS = """
    select function_name, case when not internal then parameters::text || macro_definition end
    from duckdb_functions() group by all"""
_VARIABLES = "select name, type || value from duckdb_variables()"
_TABLES = """
    select database_name, table_name from duckdb_tables() where not internal
    union all select database_name, view_name from duckdb_views() where not internal
    union all select database_name, type_name from duckdb_types() where not internal"""
_DATABASES = "select database_name, path from duckdb_databases() where not internal"
_QUERY_METHODS = "sql", "execute", "executemany", "query", "from_query"


def _rows(connection: Any, *queries: str) -> frozenset[tuple[Any, ...]]:
    return frozenset(row for query in queries for row in connection.sql(query).fetchall())


@functools.cache
def _defaults(duckdb: Any, extensions: frozenset[Any]) -> frozenset[tuple[Any, ...]]:
    with duckdb.connect(":memory:") as connection:
        for name, in extensions - _rows(connection, _EXTENSIONS):
            connection.load_extension(name)
        return _rows(connection, _SETTINGS, _FUNCTIONS)


def default_connection(duckdb: Any) -> object:
    """Its settings, macros and variables. Tables and Python functions have no fingerprint."""
    for _, name in _rows(duckdb, _TABLES):
        raise TypeError(f"DuckDB's default connection holds {name!r}")
    defaults = _defaults(duckdb, _rows(duckdb, _EXTENSIONS))
    functions = _rows(duckdb, _FUNCTIONS) - defaults
    for name, definition in functions:
        if definition is None:
            raise TypeError(f"DuckDB's default connection has the function {name!r}")
    return functions | _rows(duckdb, _SETTINGS, _VARIABLES) - defaults


def _on_connect(watches: list[_native.Watch], _: object, __: object, connection: Any) -> None:
    """A database that the process has open already is shared, and not read again."""
    for name, path in _rows(connection, _DATABASES) if connection else ():
        has_tables = not path and any(row[0] == name for row in _rows(connection, _TABLES))
        for watch in watches:
            for file in (path, path + ".wal") if path else ():
                watch.path(_native.PATH_READ, os.fsencode(file))
            if has_tables:
                watch.outside("used tables that DuckDB holds in memory", False)


def _on_query(watches: list[_native.Watch], _: object, args: tuple[Any, ...], __: object) -> None:
    _sql_clock.note(watches, args[:2])


def observe(module: Any) -> None:
    _native.observe(module.connect, _on_connect)
    for name in _QUERY_METHODS:
        _native.observe(getattr(module, name), _on_query)
        _native.observe(vars(module.DuckDBPyConnection)[name].__func__, _on_query)
