"""Tells the project's modules from libraries, and names a library's release.

The project is followed into its code; a library stands for its release. That must read the same
before and after the library is imported, or a hit would have to pay for the import.
"""

import functools
import importlib.util
import os
import sys
from typing import Any

_PACKAGE_DIRECTORIES = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_MAIN_MODULES = ("__main__", "__mp_main__")


def module_name(name: str) -> str:
    """multiprocessing runs the main script under another name in the processes that it spawns."""
    return "__main__" if name in _MAIN_MODULES else name


def short_name(name: str, variables: dict[str, Any] | None = None) -> str:
    """The name that people know a module by: for the main script, that of its file. A function
    that came by value has its own `variables`."""
    variables = variables or getattr(sys.modules.get(name), "__dict__", {})
    path = variables.get("__file__") if name in _MAIN_MODULES and variables else None
    short = os.path.splitext(os.path.basename(str(path)))[0] if path else module_name(name)
    return short.encode(errors="backslashreplace").decode()


def imported(name: str) -> Any:
    """The module, or None until its import has ended."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def package_of(module: str) -> str:
    return module_name(module.partition(".")[0])


@functools.cache
def is_library_file(path: str) -> bool:
    return (
        path in ("built-in", "frozen")
        or path.startswith("<frozen ")
        or path.startswith(_STANDARD_LIBRARY)
        or path.endswith(".so")
        or not _PACKAGE_DIRECTORIES.isdisjoint(path.split(os.sep))
    )


def _location(name: str) -> str | None:
    """The file or directory of a module, without importing it or its parents."""
    if name in sys.modules:
        return _location_in(getattr(sys.modules[name], "__dict__", {}))
    spec = importlib.util.find_spec(name) if name and "." not in name else None
    if spec is None:
        return None
    return spec.origin or next(iter(spec.submodule_search_locations or ()), None)


def _location_in(variables: dict[str, Any]) -> str | None:
    return (
        variables.get("__file__")
        or getattr(variables.get("__spec__"), "origin", None)
        or next(iter(variables.get("__path__", ())), None)
    )


def is_library(name: str, variables: dict[str, Any] | None = None) -> bool:
    """Of a module by its name, or by its variables where it has been loaded."""
    if package_of(name) == "sekali":
        return True
    location = (variables and _location_in(variables)) or _location(package_of(name))
    return location is not None and is_library_file(location)


@functools.cache
def _distributions(directory: str) -> list[str]:
    try:
        names = os.listdir(directory)
    except OSError:
        return []
    return sorted(name.lower() for name in names if name.endswith((".dist-info", ".egg-info")))


@functools.cache
def _installation(name: str) -> object:
    """Installing rewrites a module's file, and names a directory beside it after the release."""
    location = _location(name)
    if not location or not os.path.exists(location):
        return None
    if location.startswith(_STANDARD_LIBRARY) and package_of(name) in sys.stdlib_module_names:
        return None  # Python's own version is in every key
    status = os.stat(location)
    directory = location.rpartition(os.sep + package_of(name))[0]
    prefix = (package_of(name).lower() + "-", package_of(name).lower() + "_")
    distributions = tuple(item for item in _distributions(directory) if item.startswith(prefix))
    return status.st_size, status.st_mtime_ns, distributions


def release(name: str) -> object:
    """Changes when the library that holds this module is upgraded, or its extension rebuilt."""
    package = package_of(name)
    is_project_extension = name in sys.modules and not is_library(package)
    return name, _installation(name if is_project_extension else package)
