"""Which names a function's code uses, and which of their attributes."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import NamedTuple


class Key(NamedTuple):
    key: str


#: The attributes and keys that are read from a variable in turn, as in `args.data["root"]`.
Chain = tuple[str | Key, ...]


class Import(NamedTuple):
    module: str
    names: tuple[str, ...]
    level: int


class Uses(NamedTuple):
    """Of a function and all that is defined inside it, each in the order of the code."""

    globals: list[tuple[str, Chain]]
    #: Arguments, local variables and those of enclosing functions.
    variables: list[tuple[str, Chain]]
    imports: list[Import]


@functools.lru_cache(maxsize=1024)
def uses(code: CodeType) -> Uses:
    found = Uses([], [], [])
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = steps[at - 2].argval, steps[at - 1].argval
            found.imports.append(Import(step.argval, names or (), level))
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            found.globals.append((step.argval, _chain(steps, at + 1)))
        elif "LOAD_FAST" in step.opname or ("LOAD" in step.opname and "DEREF" in step.opname):
            # From Python 3.13 one instruction may load two variables.
            *others, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            found.variables.extend((name, ()) for name in others)
            found.variables.append((last, _chain(steps, at + 1)))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = uses(constant)
            found.globals.extend(inner.globals)
            found.variables.extend(inner.variables)
            found.imports.extend(inner.imports)
    return found


def _chain(steps: list[dis.Instruction], at: int) -> Chain:
    step = steps[at]
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return step.argval, *_chain(steps, at + 1)
    is_text = step.opname == "LOAD_CONST" and isinstance(step.argval, str)
    if is_text and (steps[at + 1].opname == "BINARY_SUBSCR" or steps[at + 1].argrepr == "[]"):
        return Key(step.argval), *_chain(steps, at + 2)
    return ()
