"""`judgegraph list`."""

import inspect
import re
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from judgegraph.graphs.catalogue import find_type, judge_types, options_of
from judgegraph.graphs.judge import Judge
from judgegraph.runtime.terminal import safe_text
from judgegraph.schema.errors import ConfigError

_OF_EVERY_FACTORY = ("name", "version", "checkpointer")
_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


def list_command() -> None:
    console = Console()
    for name in judge_types():
        console.print(safe_text(name, "bold"))
        try:
            found = find_type(name)
        except ConfigError as error:  # One broken plugin must not hide the others.
            console.print(Padding(safe_text(str(error), "red"), (0, 0, 1, 2)))
            continue
        docs = "" if isinstance(found, Judge) else inspect.getdoc(found) or ""
        summary = " ".join(docs.partition("\n\n")[0].split())
        console.print(Padding(safe_text(summary), (0, 0, 0, 2)))
        console.print(Padding(_options(found, docs), (0, 0, 1, 4)))
    console.print(
        "Each also takes `version`, a label of your own that changes the judge's version.\n"
        "For your own judge or factory, give module:attribute as the type.",
        markup=False,
        highlight=False,
    )


def _options(found: Any, docs: str) -> Table:
    descriptions = {name: " ".join(text.split()) for name, text in _ARGUMENT.findall(docs)}
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column()
    for name, option in options_of(found).items():
        if name not in _OF_EVERY_FACTORY:
            table.add_row(
                name, safe_text(f"{descriptions.get(name, '')} {_default(option)}".strip())
            )
    return table


def _default(option: inspect.Parameter) -> str:
    if option.default is option.empty:
        return "" if option.kind is option.VAR_KEYWORD else "Required."
    if isinstance(option.default, bool):
        return f"Default: {str(option.default).lower()}."
    return f"Default: {option.default}." if isinstance(option.default, str | int | float) else ""
