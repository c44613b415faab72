"""Calling a user's function, whether it is synchronous or not."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


async def call_user(function: Callable[..., Any], *arguments: Any) -> Any:
    """A synchronous function may block, so it gets a thread: a daemon, so that Ctrl-C ends it."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    future: Future[Any] = Future()
    in_context = contextvars.copy_context().run
    threading.Thread(
        target=in_context, args=(_call, function, arguments, future), daemon=True
    ).start()
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], future: Future[Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(function(*arguments))
    except StopIteration:  # An asyncio future cannot carry this one.
        future.set_exception(RuntimeError("the function raised StopIteration"))
    except BaseException as error:
        future.set_exception(error)
