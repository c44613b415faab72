"""What the commands on a store have in common: opening it, and saying what they did."""

from contextlib import closing

from rich.console import Console

from judgegraph.runs.database import store_path
from judgegraph.runs.store import Store
from judgegraph.runtime.terminal import safe_text
from judgegraph.schema.errors import ConfigError


def existing_store(location: str) -> "closing[Store]":
    if not (path := store_path(location)).exists():
        raise ConfigError(f"There is no store at {path}. Name yours with --store.")
    return closing(Store(path))


def say(text: str, style: str = "") -> None:
    Console().print(safe_text(text, style), soft_wrap=True)
