"""What the commands on a store have in common: opening it, and saying what they did."""

from contextlib import closing

from rich.console import Console

from judgegraph.runs.location import locate
from judgegraph.runs.store import Store
from judgegraph.runtime.terminal import safe_text
from judgegraph.schema.errors import ConfigError


def existing_store(location: str) -> "closing[Store]":
    if not (found := locate(location)).may_exist():
        raise ConfigError(f"There is no store at {found}. Name yours with --store.")
    return closing(Store(found))


def say(text: str, style: str = "") -> None:
    Console().print(safe_text(text, style), soft_wrap=True)
