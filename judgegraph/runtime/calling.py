"""Calling a user's function, whether it is synchronous or not, and many things at once."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonThreads(ThreadPoolExecutor):
    """A thread for each call. A pool caps a run's concurrency, and at exit waits for a hang."""

    @staticmethod
    def submit(function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        work = partial(function, *arguments, **options)
        threading.Thread(target=_call, args=(work, future), daemon=True).start()
        return future


async def call_user(function: Callable[..., Any], *arguments: Any) -> Any:
    """A synchronous function may block, so it gets a thread: a daemon, so that Ctrl-C ends it."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    future = DaemonThreads.submit(contextvars.copy_context().run, function, *arguments)
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result


async def in_parallel(jobs: Iterable[Callable[[], Awaitable[T]]], at_once: int) -> list[T]:
    """The jobs' results in order. If one raises, the others are cancelled."""
    places = asyncio.Semaphore(at_once)

    async def run(job: Callable[[], Awaitable[T]]) -> T:
        async with places:
            return await job()

    tasks = [asyncio.create_task(run(job)) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _call(work: Callable[[], Any], future: Future[Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(work())
    except StopIteration:  # An asyncio future cannot carry this one.
        future.set_exception(RuntimeError("the function raised StopIteration"))
    except BaseException as error:
        future.set_exception(error)
