"""Keeping the garbage collector's work in proportion during a long run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def ignoring_old_objects() -> Iterator[None]:
    """Collect only what is made inside the block, and not while each case is still using it.

    Importing LangChain leaves so many objects that walking them costs a seventh of a run's CPU.
    """
    if gc.get_freeze_count():  # The host, or another run, already sees to it.
        yield
        return
    young, *older = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(young and max(young, _NEW_OBJECTS_BETWEEN_COLLECTIONS), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
        gc.unfreeze()
