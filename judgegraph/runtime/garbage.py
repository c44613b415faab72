"""Keeping the garbage collector's work in proportion during a long run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def importing_for_good() -> Iterator[None]:
    """For the program's own imports, which neither a run nor the exit then has to walk.

    A user's module must be imported after it, or a file that it leaves open is never flushed.
    """
    gc.disable()
    try:
        yield
    finally:
        _set_aside_old_objects()
        gc.enable()


@contextmanager
def ignoring_old_objects() -> Iterator[None]:
    """Collect only what is made inside the block, and not while each case is still using it.

    Importing LangChain leaves so many objects that walking them costs a seventh of a run's CPU.
    """
    if gc.get_freeze_count():  # The host, or another run, already sees to it.
        yield
        return
    thresholds = gc.get_threshold()
    _set_aside_old_objects()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _set_aside_old_objects() -> None:
    young, *older = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(young and max(young, _NEW_OBJECTS_BETWEEN_COLLECTIONS), *older)
