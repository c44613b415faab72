"""Using a store that may be away for a while, as when its server restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from sqlalchemy import Connection

from judgegraph.runs.store import Store
from judgegraph.schema.errors import StoreUnavailable

T = TypeVar("T")

_PAUSE_SECONDS = 0.5


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await work()
        except StoreUnavailable:
            await asyncio.sleep(_PAUSE_SECONDS)


async def transact(store: Store, work: Callable[[Connection], T]) -> T:
    """`work` must be harmless to do twice, since the answer to a commit can be lost."""
    return await patiently(lambda: asyncio.to_thread(transact_once, store, work))


def transact_once(store: Store, work: Callable[[Connection], T]) -> T:
    with store.transaction() as connection:
        return work(connection)


class PatientCache:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, key: str) -> dict[str, Any] | None:
        return await patiently(lambda: self._store.get(key))

    async def put(self, key: str, answer: dict[str, Any]) -> None:
        await patiently(lambda: self._store.put(key, answer))
