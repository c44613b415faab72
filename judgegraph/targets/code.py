"""What of a Runnable decides its behaviour, as far as that can be seen from outside."""

from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate

from judgegraph.llm.identity import model_name

_WORDED = (BaseChatModel, BaseMessage, BasePromptTemplate)


def code_of(app: Any) -> list[Any]:
    """Functions, and the text of names and prompts."""
    if isinstance(app, _WORDED):
        return [_wording(app)]
    parts = [
        *getattr(app, "steps", ()),
        *getattr(app, "tools_by_name", {}).values(),
        *filter(None, [getattr(app, "bound", None)]),
    ]
    if builder := getattr(app, "builder", None):
        parts += [part for name, node in builder.nodes.items() for part in (name, node.runnable)]
    if parts:
        return [piece for part in parts for piece in code_of(part)]
    names = ("func", "afunc", "coroutine")
    function = next(filter(None, (getattr(app, name, None) for name in names)), app)
    return [function, *_wording_around(function)]


def _wording_around(function: Any) -> list[str]:
    """`create_agent` keeps its model and its prompt in the closure of a node."""
    found = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # Not assigned yet.
            if isinstance(cell.cell_contents, _WORDED):
                found.append(_wording(cell.cell_contents))
    return found


def _wording(value: Any) -> str:
    if isinstance(value, BaseChatModel):
        return model_name(value)
    if isinstance(value, BaseMessage):
        return str(value.text)
    return str(getattr(value, "messages", value))
