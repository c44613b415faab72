"""Reading the tool calls that a case expects."""

from typing import Any, NamedTuple

from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.formats.values import arguments_in, name_and_arguments
from judgegraph.schema.trace import Trace

MAX_EXPECTED_CALLS = 1_000
# A key beyond these may be misspelt arguments, and a call with none would match any.
_KEYS = (
    "name args arguments input input_parameters inputParameters function turn "
    "id call_id type output result description reasoning"
).split()


class ExpectedCall(NamedTuple):
    name: str
    # None stands for any arguments, and for a turn that is not stated.
    args: dict[str, Any] | str | None
    turn: int | None


def expected_calls(given: Any) -> list[ExpectedCall]:
    """From names, calls, lists of the calls of one turn, or the messages of a model run."""
    try:
        calls = _calls(given)
    except ConfigError as error:
        raise ConfigError(f"expected.tool_calls: {error}") from None
    if len(calls) > MAX_EXPECTED_CALLS:
        raise ConfigError(f"expected.tool_calls: There are over {MAX_EXPECTED_CALLS:,} calls.")
    return calls


def _calls(given: Any) -> list[ExpectedCall]:
    if not isinstance(given, list):
        raise ConfigError(f"Expected a list of {{name, args}}, found a {type(given).__name__}.")
    if any(isinstance(item, dict) and item.keys() & {"role", "content"} for item in given):
        return [
            ExpectedCall(call.name, call.args, call.turn) for call in Trace.read(given).tool_calls
        ]
    if not any(isinstance(item, list) for item in given):
        return [_call(item, None) for item in given]
    turns = (item if isinstance(item, list) else [item] for item in given)
    return [_call(item, turn) for turn, items in enumerate(turns) for item in items]


def _call(item: Any, turn: int | None) -> ExpectedCall:
    call = {"name": item} if isinstance(item, str) else item
    if not isinstance(call, dict):
        raise ConfigError(f"Expected a name or {{name, args}}, found a {type(item).__name__}.")
    for key in call:
        if key not in _KEYS:
            raise ConfigError(unknown("key", key, _KEYS))
    name, args = name_and_arguments(call)
    if not isinstance(name, str) or not name.strip():
        raise ConfigError("Each call needs a name.")
    if turn is None and isinstance(call.get("turn"), int):
        turn = call["turn"]
    return ExpectedCall(name, None if args is None else arguments_in(args), turn)
