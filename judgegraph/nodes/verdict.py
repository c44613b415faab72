"""The `verdict` node: the only exit of every judge."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import ValidationError

from judgegraph.nodes.state import Update, faulted
from judgegraph.schema.errors import Fault, explain
from judgegraph.schema.verdict import Verdict


class WriteVerdict(Runnable[Any, Update]):
    def __init__(self, judge: str, version: Callable[[], str]) -> None:
        self._judge = judge
        self._version = version

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Update:
        fields = {"judge": self._judge, "version": self._version(), "usage": input["usage"]}
        try:
            return {"verdict": Verdict(**fields, **input.get("outcome") or {})}
        except ValidationError as error:
            fault = Fault("invalid_result", f"The judge's result is no verdict: {explain(error)}")
            return {"verdict": Verdict(**fields, **faulted(fault)["outcome"])}

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Update:
        return self.invoke(input)
