"""Keeping the garbage collector's work in proportion during a long run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ignoring_old_objects() -> Iterator[None]:
    """Collect only what is made inside the block.

    Importing LangChain leaves so many objects that walking them took a seventh of a run's CPU.
    """
    if gc.get_freeze_count():  # The host, or another run, already sees to it.
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
