"""Calling a user's function, whether it is synchronous or not."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any


async def call_user(function: Callable[..., Any], *arguments: Any) -> Any:
    """A synchronous function may block, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await asyncio.to_thread(_call_in_thread, function, arguments)
    return await result if inspect.isawaitable(result) else result


def _call_in_thread(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except (StopIteration, SystemExit) as error:
        # A future cannot carry the first, and the second would stop the caller's event loop.
        raise RuntimeError(f"the function raised {error!r}") from error
