"""Copying what an application hands over, which it may go on to change."""

from collections.abc import Mapping
from typing import Any

from judgegraph.schema.case import Case

_MAPPINGS = (dict, Mapping)  # The first is far quicker to test.


def snapshot(value: Any) -> tuple[Any, int]:
    """A copy that its owner's later changes do not reach, and a guess at its characters.

    This is on a request's path, so it copies and measures only the first two levels.
    """
    if type(value) is list:
        return value.copy(), 0
    if isinstance(value, _MAPPINGS):
        return _copied(value)
    if isinstance(value, Case):
        return value, _copied(vars(value))[1]
    return value, 0


def _copied(fields: Mapping[Any, Any]) -> tuple[dict[Any, Any], int]:
    copy, chars = dict(fields), 0
    for key, item in copy.items():
        if (kind := type(item)) is str:
            chars += len(item)
        elif kind is list or kind is dict:
            copy[key] = item.copy()
            if kind is list and item and type(item[0]) is str:
                chars += len(item) * len(item[0])
    return copy, chars
