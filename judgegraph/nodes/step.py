"""Step: makes one function a node for both `invoke` and `ainvoke`, and catches its faults."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from judgegraph.llm.meter import metering
from judgegraph.nodes.state import Update, faulted
from judgegraph.runtime.loop import run_sync
from judgegraph.runtime.redact import describe_error
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Usage

Body = Callable[[Any], Update | Awaitable[Update]]


class Step(Runnable[Any, Command[Any]]):
    """Runs `body`, then goes to the node named `then`, or to `verdict` once there is an outcome.

    A synchronous body runs in place, so it must not block. The keys in `reset` are cleared:
    on a checkpointed thread, they still hold the work of the run before.
    """

    def __init__(self, body: Body, then: str, reset: Collection[str]) -> None:
        self._body = body
        self._then = then
        self._reset = reset

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Command[Any]:
        return run_sync(self.ainvoke(input))

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Command[Any]:
        state = {key: value for key, value in input.items() if key not in self._reset}
        update: Update = {key: None for key in self._reset if key in input}
        started = time.perf_counter()
        with metering() as meter, _faults_into(update):
            result = self._body(state)
            update |= await result if inspect.isawaitable(result) else result

        elapsed = Usage(time=time.perf_counter() - started)
        usage = sum([*meter.entries, elapsed], Usage(**state.get("usage") or {}))
        update["usage"] = usage.model_dump()
        return Command(update=update, goto="verdict" if update.get("outcome") else self._then)


@contextmanager
def _faults_into(update: Update) -> Iterator[None]:
    try:
        yield
    except (GraphBubbleUp, asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
        raise  # The graph is being paused or stopped.
    except Fault as fault:
        update |= faulted(fault)
    except BaseException as error:  # `sys.exit` and `pytest.fail` are no `Exception`.
        update |= faulted(Fault("exception", describe_error(error)))
