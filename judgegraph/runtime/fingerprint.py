"""A hash of a user's function that changes when its behaviour may have."""

import dis
import functools
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from judgegraph.runtime.digest import digest
from judgegraph.runtime.redact import SECRET_NAME

_CONSTANTS = (str, bytes, Number, PurePath, date, time, timedelta, range, Enum, type(None))
_MAX_DEPTH = 40


class Fingerprint:
    """Follows a value through the user's own code: source, defaults, closures and globals.

    Installed libraries count by name only. A list, dict, set or object counts as it was when first
    seen, because functions also use those for counters and caches, which change no verdict.
    """

    def __init__(self, value: Any) -> None:
        self._value = value
        self._first_seen: dict[int, tuple[Any, str]] = {}

    def __call__(self) -> str:
        return digest(_Walk(self._value, self._first_seen).describe(self._value, 0))


class _Walk:
    def __init__(self, root: Any, first_seen: dict[int, tuple[Any, str]]) -> None:
        self._root = root
        self._first_seen = first_seen
        self._visited: set[int] = set()

    def describe(self, value: Any, depth: int) -> Any:
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if depth > _MAX_DEPTH:
            return _name_of(type(value))
        depth += 1
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if isinstance(value, tuple):
            return [self.describe(item, depth) for item in value]
        if isinstance(value, functools.partial):
            return [
                self.describe((value.func, value.args), depth),
                self._named(value.keywords, depth),
            ]
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__), depth)
        if isinstance(value, FunctionType | type):
            return self._code(value, depth)
        if isinstance(value, ModuleType):
            return value.__name__
        if hasattr(type(value), "__judgegraph_version__"):
            return value.__judgegraph_version__()
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return self.describe(getattr(value, "__wrapped__", wrapped), depth)
        return self._mutable(value, depth)

    def _mutable(self, value: Any, depth: int) -> Any:
        if id(value) not in self._first_seen:
            # The value is kept so that no other object can take its id. The blank ends a cycle.
            self._first_seen[id(value)] = (value, "")
            contents = _Walk(self._root, self._first_seen)._contents(value, depth)
            self._first_seen[id(value)] = (value, digest(contents))
        return [self.describe(type(value), depth), self._first_seen[id(value)][1]]

    def _contents(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return self._named(value, depth)
        if isinstance(value, list):
            return [self.describe(item, depth) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(_Walk(None, self._first_seen).describe(x, depth)) for x in value)
        if value is self._root or isinstance(value, BaseModel) or _is_users(type(value)):
            return self._named(_attributes(value), depth)
        return repr(value) if inspect.isbuiltin(value) and not value.__self__ else None

    def _named(self, values: Mapping[Any, Any], depth: int) -> list[Any]:
        return [
            [self.describe(name, depth), self.describe(value, depth)]
            for name, value in values.items()
            if not (isinstance(value, str) and SECRET_NAME.search(str(name)))
        ]

    def _code(self, value: FunctionType | type, depth: int) -> Any:
        if id(value) in self._visited:
            return _name_of(value)
        self._visited.add(id(value))
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if not _is_users(value):
            return _name_of(value)
        members = {
            name: member.fget if isinstance(member, property) else member
            for name, member in vars(value).items()
            if name == "__call__" or not name.startswith(("__", "_abc_"))
        }
        return [_source(value), self.describe(value.__bases__, depth), self._named(members, depth)]

    def _function(self, function: FunctionType, depth: int) -> Any:
        if function is not self._root and not _is_users(function):
            # A library's decorator may stand between us and the user's code.
            return [
                _name_of(function),
                self.describe(getattr(function, "__wrapped__", None), depth),
            ]
        code = function.__code__
        # The source of a lambda is its whole line, which other lambdas may share.
        source = None if code.co_name == "<lambda>" else _source(code)
        return [
            source or _bytecode(code),
            self.describe(function.__defaults__, depth),
            self._named(function.__kwdefaults__ or {}, depth),
            self._named(_values_read_by(function), depth),
        ]


def _values_read_by(function: FunctionType) -> dict[str, Any]:
    instructions = [
        instruction
        for code in _with_inner_code(function.__code__)
        for instruction in dis.get_instructions(code)
    ]

    def names(*operations: str) -> set[str]:
        return {step.argval for step in instructions if step.opname in operations}

    values = {
        name: function.__globals__[name]
        for name in names("LOAD_GLOBAL", "LOAD_NAME") & function.__globals__.keys()
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue
    for name in names("STORE_GLOBAL", "STORE_DEREF"):
        values.pop(name, None)

    # A module imported inside the function is not among its globals.
    modules = [sys.modules.get(name) for name in names("IMPORT_NAME")]
    modules += [value for value in values.values() if isinstance(value, ModuleType)]
    attributes = names("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    for module in modules:
        if module is None or not _is_users(module):
            continue
        for name in attributes & vars(module).keys():
            values[f"{module.__name__}.{name}"] = member = vars(module)[name]
            if isinstance(member, ModuleType) and member not in modules:
                modules.append(member)
    return dict(sorted(values.items()))


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


def _bytecode(code: CodeType) -> list[Any]:
    constants = [
        _bytecode(constant)
        if isinstance(constant, CodeType)
        else sorted(map(repr, constant))
        if isinstance(constant, frozenset)
        else repr(constant)
        for constant in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _source(value: CodeType | type) -> str | None:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):  # Typed at a prompt, or made by `exec`.
        return None


def _attributes(value: Any) -> dict[str, Any]:
    slots = getattr(type(value), "__slots__", ())
    in_slots = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return {**in_slots, **getattr(value, "__dict__", {})}


def _name_of(value: FunctionType | type) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _is_users(value: FunctionType | type | ModuleType) -> bool:
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
    else:
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    if name.partition(".")[0] == "judgegraph":
        return False
    if file := getattr(sys.modules.get(name), "__file__", None):
        return not Path(file).is_relative_to(sysconfig.get_path("stdlib")) and not any(
            Path(file).is_relative_to(folder)
            for folder in (*site.getsitepackages(), site.getusersitepackages())
        )
    return name not in sys.stdlib_module_names
