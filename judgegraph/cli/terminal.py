"""What the commands on a store have in common: opening it, and saying what they did."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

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


@contextmanager
def logging_to_the_terminal(form: str) -> Iterator[logging.Logger]:
    log, handler = logging.getLogger("judgegraph"), _Lines()
    handler.setFormatter(logging.Formatter(form, "%Y-%m-%d %H:%M:%S"))
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # A suite's module may have set up logging too.
    try:
        yield log
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A progress bar replaces `sys.stderr`, to keep such lines above itself.
        print(safe_text(self.format(record)).plain, file=sys.stderr, flush=True)
