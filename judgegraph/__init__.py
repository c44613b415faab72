"""Auditable judges for LLM applications, built as LangGraph state graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from judgegraph.graphs.check import check
    from judgegraph.graphs.hallucination import hallucination
    from judgegraph.graphs.rubric import rubric
    from judgegraph.llm.model import Model
    from judgegraph.runs.evaluate import evaluate
    from judgegraph.runs.report import Report
    from judgegraph.schema.case import Case
    from judgegraph.schema.errors import ConfigError
    from judgegraph.schema.verdict import Verdict

__all__ = [
    "Case",
    "ConfigError",
    "Model",
    "Report",
    "Verdict",
    "check",
    "evaluate",
    "hallucination",
    "rubric",
]

# Each name is imported when it is first used, because importing LangChain takes seconds.
_HOMES = {
    "Case": "schema.case",
    "ConfigError": "schema.errors",
    "Model": "llm.model",
    "Report": "runs.report",
    "Verdict": "schema.verdict",
    "check": "graphs.check",
    "evaluate": "runs.evaluate",
    "hallucination": "graphs.hallucination",
    "rubric": "graphs.rubric",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'judgegraph' has no attribute {name!r}")
        return getattr(import_module(f"judgegraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
