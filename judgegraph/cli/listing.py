"""`judgegraph list`."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic.fields import FieldInfo
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from judgegraph.criteria.reading import template, template_names
from judgegraph.graphs.catalogue import find_type, judge_types, options_of
from judgegraph.graphs.judge import Judge
from judgegraph.runtime.terminal import safe_text
from judgegraph.schema.errors import ConfigError
from judgegraph.tools.catalogue import TOOL_TYPES
from judgegraph.tools.marks import ToolOptions

_OF_EVERY_FACTORY = ("name", "version", "checkpointer")
_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_REQUIRED = inspect.Parameter.empty

# An option's name, description and default.
Option = tuple[str, str, Any]


def list_command() -> None:
    console = Console(markup=False, highlight=False)
    console.print("Judges\n", style="bold underline")
    for name in judge_types():
        try:
            found = find_type(name)
        except ConfigError as error:  # One broken plugin must not hide the others.
            _show(console, name, str(error), iter(()))
            continue
        docs = "" if isinstance(found, Judge) else inspect.getdoc(found) or ""
        _show(console, name, docs.partition("\n\n")[0], _arguments(found, docs))
    console.print(
        "Each also takes `version`, a label of your own that changes the judge's version.\n"
        "For your own judge or factory, give module:attribute as the type.\n"
    )

    console.print("Templates\n", style="bold underline")
    for name in template_names():
        criterion = template(name)
        needs = f" Needs {' and '.join(criterion.needs)}." if criterion.needs else ""
        summary = f"{criterion.criterion.partition('. ')[0]}.{needs}"
        _show(console, name, summary, iter(()))

    console.print("Tools\n", style="bold underline")
    shared = ToolOptions.model_fields
    for name, config in TOOL_TYPES.items():
        _show(console, name, inspect.getdoc(config) or "", _fields(config.model_fields, shared))
    _show(console, "Every tool", "These options too.", _fields(shared, ()))
    console.print("For your own marked tool, give module:attribute as the type.")


def _show(console: Console, name: str, summary: str, options: Iterator[Option]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column()
    for option, description, default in options:
        table.add_row(option, safe_text(f"{description} {_default(default)}".strip()))
    console.print(safe_text(name, "bold"))
    console.print(Padding(safe_text(" ".join(summary.split())), (0, 0, 0, 2)))
    console.print(Padding(table, (0, 0, 1, 4)))


def _arguments(found: Any, docs: str) -> Iterator[Option]:
    descriptions = {name: " ".join(text.split()) for name, text in _ARGUMENT.findall(docs)}
    for name, option in options_of(found).items():
        if name not in _OF_EVERY_FACTORY and option.kind is not option.VAR_POSITIONAL:
            default = None if option.kind is option.VAR_KEYWORD else option.default
            yield name, descriptions.get(name, ""), default


def _fields(fields: Mapping[str, FieldInfo], but: Collection[str]) -> Iterator[Option]:
    for name, field in fields.items():
        if name not in but:
            yield name, field.description or "", _REQUIRED if field.is_required() else field.default


def _default(default: Any) -> str:
    if default is _REQUIRED:
        return "Required."
    if isinstance(default, bool):
        return f"Default: {str(default).lower()}."
    if isinstance(default, tuple) and default and isinstance(default[0], str):
        return f"Default: {', '.join(default)}."
    return f"Default: {default}." if isinstance(default, str | int | float) else ""
