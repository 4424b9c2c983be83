"""What code reaches with no instruction that names it: the frames and variables in a query's text,
registered accessors, annotations, and the state of the process."""

import datetime
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

from . import _bytecode

_SQL_METHODS = frozenset({"sql", "execute", "from_query", "query", "SQLContext"})
_EXPRESSION_METHODS = frozenset({"query", "eval"})
_TABLE_PACKAGES = {"pandas", "polars", "pyarrow", "numpy", "duckdb", "_duckdb"}
_EXTENSIBLE = {
    "pandas": ("DataFrame", "Series", "Index"),
    "polars": ("DataFrame", "Series", "LazyFrame", "Expr"),
}
_PLAIN_DATA = (int, float, str, list, tuple, set, frozenset, dict, datetime.date)
_WORD = re.compile(r"(@?)([^\W\d]\w*)")
# These lead to files beside the project's modules, which differ from checkout to checkout.
_MODULE_FINDERS = {"__import__", "get_data", "import_module", "importlib", "inspect", "resources"}
_DIRECTORY_FUNCTIONS = {"getcwd", "getcwdb", "cwd", "abspath", "realpath", "resolve", "absolute"}
_FILE_TIMES = {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "ST_MTIME"}


def _is_table(value: object) -> bool:
    packages = {str(base.__module__).partition(".")[0] for base in type(value).__mro__}
    return not callable(value) and not _TABLE_PACKAGES.isdisjoint(packages)


def queried_globals(function: FunctionType) -> list[str] | None:
    """DuckDB and pandas look up the names in a query among their caller's variables."""
    code, variables = function.__code__, function.__globals__
    methods = _bytecode.names(code) & (_SQL_METHODS | _EXPRESSION_METHODS)
    if not methods:
        return None
    words = {word for text in _bytecode.texts(code) for word in _WORD.findall(text)}
    names = {name for at, name in words if at or _is_table(variables.get(name))}
    built = {method for method in methods if not _bytecode.takes_only_literals(code, method)}
    for name, value in tuple(variables.items()) if built else ():
        is_data = built & _EXPRESSION_METHODS and isinstance(value, _PLAIN_DATA)
        if not name.startswith("_") and (_is_table(value) or is_data):
            names.add(name)
    if "get_ipython" in variables:
        names -= {"In", "Out"}
    return sorted(name for name in names - _bytecode.names(code) if name in variables)


def uses_default_duckdb(function: FunctionType) -> bool:
    """Whether it may query through the module, and not only through connections of its own."""
    for read in _bytecode.reads(function.__code__):
        value = function.__globals__.get(read.name) if read.source == "global" else None
        if read.source == "import" and read.name == "duckdb":
            name = "connect" if "connect" in _bytecode.names(function.__code__) else ""
        elif value is not None and value is sys.modules.get("duckdb"):
            name = ""
        elif isinstance(value, BuiltinFunctionType) and "duckdb" in str(value.__module__):
            name = value.__name__
        else:
            continue
        if (*read.attributes, name)[0] != "connect":
            return True
    return False


def table_extensions(code: CodeType) -> Iterator[tuple[type, str, Any]]:
    """The accessors, namespaces and functions that the code may reach as attributes of the objects
    of pandas and polars."""
    for package, class_names in _EXTENSIBLE.items():
        exported = getattr(sys.modules.get(package), "__dict__", {})
        for cls in (exported[name] for name in class_names if name in exported):
            for name in sorted(_bytecode.names(code) & vars(cls).keys()):
                member = vars(cls)[name]
                member = getattr(member, "_ns" if package == "polars" else "_accessor", member)
                if isinstance(member, (type, FunctionType)):
                    yield cls, name, member


def uses_file_times(code: CodeType) -> bool:
    return not _FILE_TIMES.isdisjoint(_bytecode.names(code))


def process_state(code: CodeType) -> Iterator[tuple[str, Callable[[], object]]]:
    names = _bytecode.names(code)
    if "today" in names:
        yield "(today)", lambda: datetime.date.today().toordinal()
    if names & _DIRECTORY_FUNCTIONS:
        yield "(working directory)", os.getcwd
    if names & {"argv", "fileinput", "parse_args", "parse_known_args"}:
        yield "sys.argv", lambda: tuple(sys.argv)
    chains = {(read.name, *read.attributes[:1]) for read in _bytecode.reads(code)}
    if ("sys", "path") in chains or names & _MODULE_FINDERS or ("files",) in chains:
        yield "sys.path", lambda: tuple(os.path.abspath(path) for path in sys.path)


def annotations(definition: Any) -> dict[str, Any]:
    """Its own. From Python 3.14 they are evaluated late, and may name what was never imported."""
    if sys.version_info >= (3, 14):
        library = importlib.import_module("annotationlib")
        try:
            return dict(library.get_annotations(definition))
        except Exception:
            return dict(library.get_annotations(definition, format=library.Format.STRING))
    if isinstance(definition, type):
        found = vars(definition).get("__annotations__")
        return found if isinstance(found, dict) else {}
    return dict(definition.__annotations__)


def quoted_names(found: dict[str, Any]) -> list[str]:
    texts = (item for item in found.values() if isinstance(item, str))
    return sorted({name for text in texts for _, name in _WORD.findall(text)})
