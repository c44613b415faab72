"""Which of a row's columns fill which fields of a case."""

from collections.abc import Mapping, Sequence
from typing import Any

from judgegraph.datasets.cells import (
    contexts_in,
    looks_like_data,
    structure_in,
    tags_in,
    tool_calls_in,
)
from judgegraph.datasets.paths import ABSENT, column_of, follow
from judgegraph.datasets.turns import SCRIPT, fields_in_turns, is_a_conversation
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.names import USUAL_NAMES, field_named, normal_name
from judgegraph.schema.trace import Trace

_OF_A_SCRIPT = ("timeout", "retries")
_HAVE_KEYS = ("expected", "produced_by", "metadata")
# A column of one of these names that holds plain text is something else, and goes to metadata.
_STRUCTURED = ("trace", "expected", "expected.tool_calls", "metadata")


class Columns:
    """`fields` maps a field to a column or a dotted path, or to None to leave it empty."""

    def __init__(self, fields: Mapping[str, str | None]) -> None:
        for target in fields:
            field, _, key = target.partition(".")
            if field not in Case.model_fields or (key and field not in _HAVE_KEYS):
                raise ConfigError(f"fields: {unknown('field', target, Case.model_fields)}")
        self.fields = dict(fields)
        self._named = {
            normal_name(name)
            for path in fields.values()
            if path
            for name in (path, path.partition(".")[0])
        }
        self._chosen: set[str] = set()
        self._passed_over: set[str] = set()
        self._last_choice: tuple[Sequence[str], dict[str, str]] = ((), {})

    def is_known(self, column: str) -> bool:
        return field_named(column) is not None or normal_name(column) in self._named

    def case_from(self, row: Mapping[str, Any], default_id: str | None) -> Case:
        values: dict[str, Any] = {}
        rest = dict(row)
        for field, column in self._usual_columns(tuple(row)).items():
            value = _read_cell(field, row[column], column, row)
            if field not in _STRUCTURED or isinstance(value, dict) or _is_a_list(field, value):
                values[field] = value
                del rest[column]
            elif looks_like_data(value):
                raise ConfigError(f"{column}: The cell starts like JSON, but is not valid.")
        for field, path in self.fields.items():
            if path and (cell := follow(row, path)) is not ABSENT:
                values[field] = _read_cell(field, cell, path, row)
                rest.pop(column_of(row, path) or "", None)

        self._read_conversations(values, rest)
        values["metadata"] = {**rest, **_mapping(values.get("metadata"), "metadata")}
        for target in [target for target in values if "." in target]:
            field, _, key = target.partition(".")
            values[field] = {**_mapping(values.get(field), field), key: values.pop(target)}
        values["id"] = values.get("id") or default_id
        return Case(**values)

    def _read_conversations(self, values: dict[str, Any], rest: dict[str, Any]) -> None:
        column = column_of(rest, "turns") if "input" not in self.fields else None
        if column and (found := fields_in_turns(rest[column])):
            del rest[column]
            values |= {key: value for key, value in found.items() if values.get(key) is None}
        script = {
            key: cell for name, cell in rest.items() if (key := name.casefold()) in _OF_A_SCRIPT
        }
        script["turns"] = values.pop("turns", None)
        if script := {key: value for key, value in script.items() if not _is_blank(value)}:
            rest[SCRIPT] = script
        has_no_trace = values.get("trace") is None and "trace" not in self.fields
        if has_no_trace and is_a_conversation(values.get("input")):
            messages = structure_in(values["input"])
            # Beside an output it is only the prompt, and shows nothing of the run.
            if not values.get("output") and Trace.read(messages).model_calls:
                values["trace"], values["input"] = messages, None
        if values.get("trace") is not None and values.get("output") == "":
            values["output"] = Trace.read(values["trace"]).output or ""

    def _usual_columns(self, columns: Sequence[str]) -> dict[str, str]:
        if columns != self._last_choice[0]:
            taken = {normal_name(path) for path in self.fields.values() if path}
            free = [column for column in columns if normal_name(column) not in taken]
            fields = (field for field in USUAL_NAMES if field not in self.fields)
            choice = {field: column for field in fields if (column := _best_column(field, free))}
            self._check_against_other_rows(choice, free)
            self._last_choice = (columns, choice)
        return self._last_choice[1]

    def _check_against_other_rows(self, choice: Mapping[str, str], free: Sequence[str]) -> None:
        """A row that lacks its `output` must not have its gold `answer` judged instead."""
        self._chosen |= set(choice.values())
        self._passed_over |= {c for c in free if field_named(c) in choice} - set(choice.values())
        for column in self._chosen & self._passed_over & set(free):
            field = field_named(column) or ""
            raise ConfigError(
                f"{column!r} would be the {field} of some rows only, as others have a likelier "
                f"column. {how_to_map(field)}"
            )


def _best_column(field: str, columns: Sequence[str]) -> str | None:
    for names in USUAL_NAMES[field]:
        found = [column for column in columns if normal_name(column) in names]
        if len(found) > 1:
            raise ConfigError(
                f"Both {found[0]!r} and {found[1]!r} could be the {field}. "
                + how_to_map(field, found[0])
            )
        if found:
            return found[0]
    return None


def how_to_map(field: str, column: str = "COLUMN") -> str:
    return f"Choose with fields: {{{field}: {column}}}, or with --field {field}={column}."


def _read_cell(field: str, cell: Any, column: str, row: Mapping[str, Any]) -> Any:
    if field == "output":
        return "" if cell is None or (isinstance(cell, float) and cell != cell) else cell
    is_unset = _is_blank(cell) and normal_name(column) == "retrieval_context"
    if field == "contexts" and is_unset and not _is_blank(row.get("context")):
        # deepeval's CSV has an empty cell for "not set" and for "none found" alike.
        return contexts_in(row["context"], joined_by="|") if cell is None else None
    if field == "contexts":
        return contexts_in(cell, joined_by="|" if _is_deepevals(column, row) else None)
    if _is_blank(cell):
        return None
    if field == "id":
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    if field == "tags":
        return tags_in(cell)
    if field == "expected.tool_calls" or (
        field == "trace" and normal_name(column) == "tools_called"
    ):
        return tool_calls_in(cell)
    if field == "produced_by" and isinstance(cell := structure_in(cell), str):
        return {"model": cell}
    return structure_in(cell) if field in _STRUCTURED else cell


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_deepevals(column: str, row: Mapping[str, Any]) -> bool:
    name = normal_name(column)
    return name == "retrieval_context" or (name == "context" and "actual_output" in row)


def _is_a_list(field: str, value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_list and field in ("trace", "expected.tool_calls")


def _mapping(value: Any, field: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ConfigError(f"{field}: Expected an object, found {type(value).__name__}.")
    return dict(value or {})
