"""Reply: what a target returned for one message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage

from judgegraph.datasets.cells import tool_calls_in
from judgegraph.graphs.inputs import by_usual_name
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.formats.evaldeck import is_evaldecks
from judgegraph.schema.formats.messages import role_of
from judgegraph.schema.formats.values import Fields, fields_of
from judgegraph.schema.trace import Trace, exchanges_of

_NAMES_OF_A_RUN = ("trace", "messages", "tools_called", "tool_calls")


@dataclass(frozen=True)
class Reply:
    output: str
    contexts: list[str] | None = None
    trace: Trace | None = None
    # Whether the target gave a trace as such, whose outcome and model calls then stand.
    is_own_trace: bool = False
    is_paused: bool = False


class Unreadable(Exception):
    """The target returned something in a form, or of a size, that we do not take."""


def read_reply(returned: Any, asked: Fields | None = None, *, is_a_state: bool = False) -> Reply:
    """`asked` is the dict that the target was given, whose keys it may hand back."""
    if returned is None:
        raise TypeError("The target returned None. Expected text, messages or a trace.")
    if isinstance(returned, Trace) or (not is_a_state and _is_an_evaldeck_trace(returned)):
        return _reply(None, None, returned, is_own_trace=True)
    if any(map(_is_a_message, returned if isinstance(returned, list) else [returned])):
        return _reply(None, None, returned)
    if not isinstance(returned, Mapping):
        return _reply(returned, None, None)

    new = {key: value for key, value in returned.items() if not _is_echo(key, value, asked or {})}
    output, contexts = by_usual_name(new, "output"), by_usual_name(new, "contexts")
    names = ("messages",) if is_a_state else _NAMES_OF_A_RUN
    name = next((name for name in names if _is_a_run(returned.get(name))), None)
    run = returned[name] if name else None
    if output is None and run is None:
        output = next(iter(new.values())) if is_a_state and len(new) == 1 else new
    elif output is None and is_a_state and run and isinstance(run[-1], ToolMessage):
        output = run[-1]  # A tool with `return_direct` has the last word.
    if name in ("tools_called", "tool_calls"):
        run = tool_calls_in(run)
    contexts = None if isinstance(contexts, Mapping) else contexts
    return _reply(output, contexts, run, is_own_trace=name == "trace")


def _reply(output: Any, contexts: Any, run: Any, *, is_own_trace: bool = False) -> Reply:
    try:
        case = Case(output=output, contexts=contexts, trace=run)
    except ConfigError as error:
        raise Unreadable(str(error)) from None
    latest = exchanges_of(case.trace)[-1].output if case.trace else None  # Never an old answer.
    text = latest if output is None else case.output
    return Reply(text or "", case.contexts, case.trace, is_own_trace)


def _is_echo(key: Any, value: Any, asked: Fields) -> bool:
    return key in asked and bool(value == asked[key])


def _is_a_run(value: Any) -> bool:
    """Unlike an id or a count under the same name."""
    return isinstance(value, list | tuple) or fields_of(value) is not None


def _is_an_evaldeck_trace(returned: Any) -> bool:
    """Unlike a recipe, which has `steps` too."""
    fields = fields_of(returned) or {}
    steps = fields.get("steps")
    are_steps = isinstance(steps, list) and all("type" in (fields_of(s) or ()) for s in steps)
    return are_steps and is_evaldecks(fields)


def _is_a_message(item: Any) -> bool:
    fields = fields_of(item) or {}
    is_a_completion = fields.get("object") in ("chat.completion", "response")
    has_a_role = bool(role_of(fields) and fields.keys() & {"content", "tool_calls"})
    return is_a_completion or has_a_role or fields.get("type") == "function_call"
