"""Finding the one JSON object that a model's reply means."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

MAX_REPLY_CHARS = 1_000_000
_MAX_BROKEN_OBJECTS = 1_000
_OBJECT_OR_TAG = re.compile(r"""\{\s*["'}]|</?think(?:ing)?>|\[/?THINK\]""")
_OPENS_THINKING = re.compile(r"\s*(<think|\[THINK)")


class InvalidReply(Exception):
    """The reply cannot be used. The message tells the model what to mend."""


class _Conflict:
    """Stands for a key that was given two different values, and fails every validation."""

    def __repr__(self) -> str:
        return "two different values"


def read_object(reply: str, judged_text: str) -> dict[str, Any]:
    """The reply's own object: not a draft from its thinking, nor one quoted from the case."""
    if len(reply) > MAX_REPLY_CHARS:
        raise InvalidReply(f"The reply is longer than {MAX_REPLY_CHARS:,} characters.")
    if not reply.strip():
        raise InvalidReply("The reply was empty.")
    if re.match(r"\s*(```\w*\s*)?\[\s*\{", reply):
        raise InvalidReply("The reply was a list. Expected one JSON object.")

    objects = _after_thinking(reply, judged_text)
    if not objects:
        raise InvalidReply("The reply held no JSON object.")
    answer = objects[0]
    if answer is None or None in objects:
        raise InvalidReply("The reply was not valid JSON.")
    if any(other != answer for other in objects):
        raise InvalidReply("The reply held several different JSON objects. Give only your own.")
    if answer and _stands_in(judged_text, answer):
        raise InvalidReply("The reply repeated an object from the material. Give your own.")
    return answer


def expect_keys(found: Any, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(found, dict) or found.keys() != set(keys):
        seen = list(found) if isinstance(found, dict) else found
        raise InvalidReply(f"Expected an object with the keys {list(keys)}, found {brief(seen)}.")
    return found


def expect_text(found: Any, key: str) -> str:
    if not isinstance(found, str):
        raise InvalidReply(f"Expected text in {key!r}, found {brief(found)}.")
    return found.encode(errors="replace").decode().strip()


def expect_label(found: Any, labels: Collection[str]) -> str:
    """The label as the list spells it. Only letter case and outer spaces may differ."""
    if isinstance(found, str | int):
        for label in labels:
            if label.casefold() == str(found).strip().casefold():
                return label
    raise InvalidReply(f"Expected a label from {list(labels)}, found {brief(found)}.")


def brief(found: Any) -> str:
    shown = repr(found)
    return shown if len(shown) <= 60 else f"{shown[:60]}..."


def _after_thinking(reply: str, judged_text: str) -> list[dict[str, Any] | None]:
    objects: list[dict[str, Any] | None] = []
    is_thinking = has_thought = False
    for item in _scan(reply):
        if not isinstance(item, str):
            objects.append(item)
        elif "/" not in item:
            is_thinking = True
        else:
            # Some servers drop the opening tag. But a lone closing tag may also be a quote.
            if not has_thought and (_OPENS_THINKING.match(reply) or item not in judged_text):
                objects = []
            is_thinking, has_thought = False, True
    if is_thinking:
        raise InvalidReply("The reply never came out of its thinking.")
    return objects


def _scan(text: str) -> Iterator[dict[str, Any] | str | None]:
    """In order: each object, None for a broken one, and each thinking tag outside the objects."""
    decoder = json.JSONDecoder(object_pairs_hook=_mark_conflicts, strict=False)
    position = broken = 0
    while start := _OBJECT_OR_TAG.search(text, position):
        position = start.end()
        if not start[0].startswith("{"):
            yield start[0]
            continue
        try:
            found, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            found, broken = None, broken + 1
        yield found
        if broken > _MAX_BROKEN_OBJECTS:
            return


def _mark_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = value if found.get(key, value) == value else _Conflict()
    return found


def _stands_in(judged_text: str, answer: dict[str, Any]) -> bool:
    if "{" not in judged_text or not all(key in judged_text for key in answer):
        return False
    # The first test finds it with tidied quotes or stops, and the second with reordered keys.
    written = json.dumps(answer, ensure_ascii=False, default=repr)
    return _letters(written) in _letters(judged_text) or answer in _scan(judged_text)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()
