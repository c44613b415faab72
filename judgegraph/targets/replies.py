"""Reply: what a target returned for one message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from judgegraph.graphs.inputs import by_usual_name
from judgegraph.schema.case import Case
from judgegraph.schema.formats.evaldeck import is_evaldecks
from judgegraph.schema.formats.messages import role_of
from judgegraph.schema.formats.values import Fields, fields_of, first_of
from judgegraph.schema.trace import Trace, exchanges_of


@dataclass(frozen=True)
class Reply:
    output: str
    contexts: list[str] | None = None
    trace: Trace | None = None
    # Whether the target gave a trace as such, which then stands in place of the recorded one.
    is_own_trace: bool = False
    is_paused: bool = False


def read_reply(returned: Any, *, asked: Fields | None = None, is_a_state: bool = False) -> Reply:
    """`asked` is the dict that the target was given, whose keys it may hand back."""
    if returned is None:
        raise TypeError("The target returned None. Expected text, messages or a trace.")
    fields = fields_of(returned) or {}
    if isinstance(returned, Trace) or (
        "steps" in fields and not is_a_state and is_evaldecks(fields)
    ):
        return _reply(None, None, returned, is_own_trace=True)
    if _is_a_message(returned) or (
        isinstance(returned, list) and any(map(_is_a_message, returned))
    ):
        return _reply(None, None, returned)
    if not isinstance(returned, Mapping):
        return _reply(returned, None, None)

    new = {
        key: value
        for key, value in returned.items()
        if key not in (asked or ()) or value != (asked or {})[key]
    }
    output, contexts = by_usual_name(new, "output"), by_usual_name(new, "contexts")
    names = ("messages",) if is_a_state else ("trace", "messages", "tools_called", "tool_calls")
    run = first_of(returned, *names)
    if output is None and run is None:
        is_one = is_a_state and len(new) == 1
        output = next(iter(new.values())) if is_one else new
    contexts = None if isinstance(contexts, Mapping) else contexts
    return _reply(
        output, contexts, run, is_own_trace="trace" in names and returned.get("trace") is not None
    )


def _reply(output: Any, contexts: Any, run: Any, *, is_own_trace: bool = False) -> Reply:
    case = Case(output=output, contexts=contexts, trace=run)
    latest = exchanges_of(case.trace)[-1].output if case.trace else None  # Never an old answer.
    return Reply(
        (latest if output is None else case.output) or "", case.contexts, case.trace, is_own_trace
    )


def _is_a_message(item: Any) -> bool:
    fields = fields_of(item) or {}
    is_a_completion = fields.get("object") in ("chat.completion", "response")
    has_a_role = bool(role_of(fields) and fields.keys() & {"content", "tool_calls"})
    return is_a_completion or has_a_role or fields.get("type") == "function_call"
