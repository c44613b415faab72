"""Running a graph's node without the bookkeeping for callbacks, while none is listening."""

from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.pregel import Pregel

from judgegraph.runtime.listening import has_listeners

if TYPE_CHECKING:
    from langgraph.pregel._read import PregelNode


class _Untraced(Runnable[Any, Any]):
    """LangGraph still schedules the node, and applies its writes, as a step of the graph."""

    def __init__(self, traced: Runnable[Any, Any], node: "PregelNode") -> None:
        self._traced = traced
        self._work = node.bound
        self._writers = node.flat_writers

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._traced.invoke(input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if config is None or has_listeners(config):
            return await self._traced.ainvoke(input, config)
        token = var_child_runnable_config.set(config)
        try:
            result = await self._work.ainvoke(input, config)
        finally:
            var_child_runnable_config.reset(token)
        for writer in self._writers:
            await writer.ainvoke(result, config)
        return result


def skip_idle_tracing(graph: Pregel[Any, Any, Any, Any]) -> None:
    """For our own nodes. A user's needs the task of its own that the traced path gives it."""
    for node in graph.nodes.values():
        if node.node is not None:
            node.node = _Untraced(node.node, node)
