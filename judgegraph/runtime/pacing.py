"""Pace: spacing the requests to one service evenly, in this process or among all workers."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

# Takes a service's name and the seconds between two requests. Gives the seconds until our turn.
Turns = Callable[[str, float], Awaitable[float]]

shared_turns: ContextVar[Turns | None] = ContextVar("shared_turns", default=None)


class Pace:
    def __init__(self, service: str, per_minute: float) -> None:
        self._service = service
        self._interval = 60 / per_minute
        self._next_turn = 0.0
        self._lock = threading.Lock()

    async def wait_for_turn(self) -> None:
        take_a_turn = shared_turns.get() or self._own_turn
        await asyncio.sleep(await take_a_turn(self._service, self._interval))

    async def _own_turn(self, service: str, interval: float) -> float:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + interval
        return turn - now
