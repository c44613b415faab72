"""What commands say and log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from judgegraph.runtime.terminal import safe_text


def say(text: str, style: str = "") -> None:
    Console().print(safe_text(text, style), soft_wrap=True)


def warn(text: str) -> None:
    Console(stderr=True).print(safe_text(text), soft_wrap=True)


@contextmanager
def logging_to_the_terminal(form: str) -> Iterator[logging.Logger]:
    log, handler = logging.getLogger("judgegraph"), _Lines()
    handler.setFormatter(logging.Formatter(form, "%Y-%m-%d %H:%M:%S"))
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # A suite's module may have set up logging too.
    try:
        yield log
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A progress bar replaces `sys.stderr`, to keep such lines above itself.
        print(safe_text(self.format(record)).plain, file=sys.stderr, flush=True)
