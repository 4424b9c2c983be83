"""Pickles memoized functions, for pickle itself and for cloudpickle, which joblib uses.

pickle sends a function by name, and the name of a decorated one leads to its wrapper. So a copy
travels, whose name leads to the wrapper's attribute `_portable`. cloudpickle sends that copy by
value if it comes from a script or a notebook.
"""

import sys
from types import FunctionType
from typing import Any

SUFFIX = "._portable"


def resolve(module: str, qualified_name: str) -> Any:
    found = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
        found = getattr(found, "__func__", found)
    return found


def is_reached_by_name(wrapper: Any) -> bool:
    return resolve(str(getattr(wrapper, "__module__", "")), wrapper.__qualname__) is wrapper


def portable_copy(function: FunctionType, wrapper: Any, suffix: str = SUFFIX) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__,
        function.__closure__,
    )
    for name in "__kwdefaults__", "__doc__", "__module__", "__annotate__", "__annotations__":
        try:
            setattr(copy, name, getattr(function, name))
        except (AttributeError, NameError):
            pass
    vars(copy).update(vars(function))
    copy.__qualname__ = wrapper.__qualname__ + suffix
    return copy


def owner_of(function: Any) -> Any:
    """The wrapper that this is the copy of, if it came by name."""
    name = getattr(function, "__qualname__", "")
    if not name.endswith(SUFFIX):
        return None
    wrapper = resolve(function.__module__, name.removesuffix(SUFFIX))
    return wrapper if getattr(wrapper, "_portable", None) is function else None
