"""Waiting for a target for a time that is its own."""

import asyncio
import time
import types
from collections.abc import Coroutine, Generator
from typing import Any

_TICK_SECONDS = 0.05


class Deadline:
    """Time in which something else blocks the event loop is not charged to this work."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waited = 0.0
        self._blocked = 0.0
        self.task: asyncio.Task[None] | None = None

    async def is_kept_by(self, work: Coroutine[Any, Any, None]) -> bool:
        """It leaves `task` running, since one that hangs may not heed being cancelled either."""
        self.task = asyncio.create_task(self._run(work))
        while not self.task.done() and self._waited + self._blocked < self._seconds:
            began = time.perf_counter()
            await asyncio.wait([self.task], timeout=min(_TICK_SECONDS, self._seconds))
            self._waited += min(time.perf_counter() - began, 2 * _TICK_SECONDS)
        return self.task.done() and self._blocked < self._seconds

    async def _run(self, work: Coroutine[Any, Any, None]) -> None:
        await self._timed(work)

    @types.coroutine
    def _timed(self, work: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
        """Drives `work` as a task would, and notes how long it holds the loop itself."""
        thrown: BaseException | None = None
        while True:
            began = time.perf_counter()
            try:
                awaited = work.send(None) if thrown is None else work.throw(thrown)
            except StopIteration:
                return
            finally:
                self._blocked += max(0.0, time.perf_counter() - began - _TICK_SECONDS)
            try:
                thrown = yield awaited
            except BaseException as error:
                thrown = error
