"""Judge: a compiled state graph that checks its input and holds its own recursion limit."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from judgegraph.graphs.spec import Spec
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.names import field_resembling

# LangGraph puts this in the config of a graph that runs inside another graph's node.
_INSIDE_A_GRAPH = "__pregel_task_id"


class Judge(CompiledStateGraph[Any, None, Any, Any]):
    """A graph from a case to `{"verdict": Verdict}`. Factories such as `rubric` make one.

    Every way to run a graph goes through `stream` or `astream`. They are the only place to see
    a misspelt key, which LangGraph drops before the first node.
    """

    def __init__(self, *, spec: Spec, **graph: Any) -> None:
        super().__init__(**graph)
        self.spec = spec

    @property
    def version(self) -> str:
        """A hash of everything that shapes this judge's verdicts."""
        return self.spec.version()

    def __judgegraph_version__(self) -> str:
        return self.version

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        self.spec.version()
        yield from super().stream(self._entry(input, config), self._limited(config), **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self.spec.known_version is None:
            await asyncio.to_thread(self.spec.version)  # It reads source files.
        chunks = super().astream(self._entry(input, config), self._limited(config), **kwargs)
        async with aclosing(cast(Any, chunks)):
            async for chunk in chunks:
                yield chunk

    def _limited(self, config: RunnableConfig | None) -> RunnableConfig:
        return {**(config or {}), "recursion_limit": (self.config or {})["recursion_limit"]}

    def _entry(self, input: Any, config: RunnableConfig | None) -> Any:
        if input is None or isinstance(input, Command):
            return input  # Resuming.
        # Under a checkpointer absent fields go in too, or a thread would keep its last run's.
        case = self._case_in(input, config)
        return case.model_dump(exclude_defaults=self.checkpointer is False)

    def _case_in(self, input: Any, config: RunnableConfig | None) -> Case:
        if isinstance(input, Case):
            return input
        if _INSIDE_A_GRAPH in (config or {}).get("configurable", {}):
            is_dataclass = hasattr(input, "__dataclass_fields__")
            return Case(**self._case_in_host_state(vars(input) if is_dataclass else dict(input)))
        if not isinstance(input, Mapping):
            found = type(input).__name__
            raise ConfigError(f'Expected a Case or a dict like {{"output": ...}}, found a {found}.')
        return Case(**{str(key): value for key, value in input.items()})

    def _case_in_host_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """A host has keys of its own. Keep only those that may be a slip for one that we lack."""
        lacking = {field for field in self.spec.reads if field not in state}
        return {
            key: value
            for key, value in state.items()
            if key in Case.model_fields or field_resembling(key) in lacking
        }
