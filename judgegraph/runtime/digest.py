"""Stable hashes of JSON data and of source code."""

import hashlib
import inspect
import json
from typing import Any


def digest(data: Any) -> str:
    """The same for equal data in every process, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def source_digest(*members: Any) -> str:
    """A hash of the modules that define `members`, for logic that shapes a verdict."""
    modules = [inspect.getmodule(member) for member in members]
    return digest([inspect.getsource(module) for module in modules if module])
