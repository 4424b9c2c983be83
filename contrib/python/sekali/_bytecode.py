"""Finds in compiled code the variables and modules that a function reads.

Whatever is in doubt counts as read. The one exception is a variable that is only counted up, as in
`calls += 1`, because its value cannot reach the result from there.
"""

import dis
import functools
import itertools
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Literal, NamedTuple

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CELL_LOADS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}

_CALLS = ("CALL", "PRECALL", "KW_NAMES")
_IS_KNOWN = sys.version_info < (3, 15)
_SYNONYMS = {"LOAD_SMALL_INT": "LOAD_CONST", "LOAD_FAST_BORROW": "LOAD_FAST"}

# What follows the load of `x` in `x += 1`, `x.name += 1` and `x[key] += 1`.
_COUNTING = re.compile(
    "LOAD_CONST BINARY_OP STORE_SAME"
    "|COPY LOAD_ATTR LOAD_CONST BINARY_OP SWAP STORE_ATTR"
    "|LOAD_(CONST|FAST) COPY COPY BINARY_(SUBSCR|OP) LOAD_CONST BINARY_OP SWAP SWAP STORE_SUBSCR"
)
_LONGEST_COUNTING = 9


class Read(NamedTuple):
    """`name.attribute.attribute`, or `from name import attribute` with leading dots in the name."""

    source: Literal["global", "cell", "import"]
    name: str
    attributes: tuple[str, ...]


def _is_counting(steps: list[dis.Instruction], load: int, after: int) -> bool:
    store = (steps[load].opname.replace("LOAD", "STORE"), steps[load].argval)
    kinds = [
        "STORE_SAME"
        if after == load + 1 and (step.opname, step.argval) == store
        else _SYNONYMS.get(step.opname, step.opname)
        for step in steps[after:after + _LONGEST_COUNTING]
    ]
    return _COUNTING.match(" ".join(kinds)) is not None


def _variable_reads(steps: list[dis.Instruction], load: int) -> Iterator[Read]:
    after = load + 1
    while steps[after].opname in _ATTRIBUTE_LOADS:
        after += 1
    if not _is_counting(steps, load, after):
        attributes = tuple(step.argval for step in steps[load + 1:after])
        is_global = steps[load].opname in _GLOBAL_LOADS
        yield Read("global" if is_global else "cell", steps[load].argval, attributes)


def _import_reads(level: int, taken: tuple[str, ...] | None, module: str) -> Iterator[Read]:
    if not taken:
        yield Read("import", module, ())
    for name in taken or ():
        yield Read("import", "." * level + module, (name,))


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def names(code: CodeType) -> frozenset[str]:
    """Of every global, attribute and module that it mentions."""
    return frozenset(name for part in _nested(code) for name in part.co_names)


def texts(code: CodeType) -> Iterator[str]:
    return (item for part in _nested(code) for item in part.co_consts if isinstance(item, str))


def _starts_with_literal(steps: list[dis.Instruction]) -> bool:
    arguments = list(itertools.takewhile(lambda step: not step.opname.startswith(_CALLS), steps))
    arguments = [step for step in arguments if step.opname != "PUSH_NULL"]
    builds_text = any(
        step.opname.startswith(("FORMAT", "BINARY", "POP_JUMP", "JUMP")) for step in arguments
    ) or any(step.opname in _ATTRIBUTE_LOADS for step in arguments[1:2])
    return not arguments or (arguments[0].opname == "LOAD_CONST" and not builds_text)


def takes_only_literals(code: CodeType, function: str) -> bool:
    """Whether each call of that name is given a constant first, or nothing."""
    return _IS_KNOWN and function != "SQLContext" and all(
        _starts_with_literal(steps[index + 1:])
        for steps in map(_steps, _nested(code))
        for index, step in enumerate(steps)
        if step.argval == function and step.opname in _ATTRIBUTE_LOADS | _GLOBAL_LOADS
    )


@functools.lru_cache(maxsize=256)
def callee(code: CodeType, offset: int) -> tuple[str, ...]:
    """The last two names that were loaded before the call at that offset."""
    skipped = (*_CALLS, "PUSH_NULL")
    steps = [item for item in _steps(code) if item.offset <= offset]
    loads = [item for item in steps if not item.opname.startswith(skipped)][-2:]
    return tuple(str(step.argval) for step in loads) if _IS_KNOWN else ()


def _possible_reads(code: CodeType) -> Iterator[Read]:
    """For bytecode that we do not know, in which any name may be a variable or a module."""
    yield from (Read("cell", name, ()) for name in code.co_freevars)
    for name in sorted(names(code)):
        yield Read("global", name, ())
        yield from (Read("import", "." * level + name, ()) for level in range(3))


def _all_reads(code: CodeType) -> Iterator[Read]:
    steps = _steps(code)
    for index, step in enumerate(steps):
        if step.opname in _GLOBAL_LOADS or step.opname in _CELL_LOADS:
            yield from _variable_reads(steps, index)
        elif step.opname == "IMPORT_NAME":
            yield from _import_reads(steps[index - 2].argval, steps[index - 1].argval, step.argval)
    yield Read("cell", "__class__", ())  # super() reads it with no instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from reads(constant)


@functools.lru_cache(maxsize=4096)
def reads(code: CodeType) -> tuple[Read, ...]:
    """In order of appearance, nested functions, classes and comprehensions included."""
    return tuple(
        read
        for read in dict.fromkeys(_all_reads(code) if _IS_KNOWN else _possible_reads(code))
        if read.source != "cell" or read.name in code.co_freevars
    )


def behaviour(code: CodeType) -> tuple[object, ...]:
    """What decides how the code runs: all but its file name and line numbers."""
    return (
        code.co_name,
        code.co_code,
        code.co_consts,
        code.co_exceptiontable,
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
    )
