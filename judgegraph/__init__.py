"""Auditable judges for LLM applications, built as LangGraph state graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from judgegraph.graphs.agent_judge import agent_judge
    from judgegraph.graphs.answer_relevance import answer_relevance
    from judgegraph.graphs.check import check
    from judgegraph.graphs.context_precision import context_precision
    from judgegraph.graphs.context_recall import context_recall
    from judgegraph.graphs.fact_check import fact_check
    from judgegraph.graphs.hallucination import hallucination
    from judgegraph.graphs.rubric import rubric
    from judgegraph.llm.model import Model
    from judgegraph.runs.evaluate import evaluate
    from judgegraph.runs.report import Report
    from judgegraph.schema.case import Case
    from judgegraph.schema.errors import ConfigError
    from judgegraph.schema.trace import Trace
    from judgegraph.schema.verdict import Verdict
    from judgegraph.tools.marks import evaluation_safe, read_only

__all__ = [
    "Case",
    "ConfigError",
    "Model",
    "Report",
    "Trace",
    "Verdict",
    "agent_judge",
    "answer_relevance",
    "check",
    "context_precision",
    "context_recall",
    "evaluate",
    "evaluation_safe",
    "fact_check",
    "hallucination",
    "read_only",
    "rubric",
]

# Each name is imported when it is first used, because importing LangChain takes seconds.
_HOMES = {
    "Case": "schema.case",
    "ConfigError": "schema.errors",
    "Model": "llm.model",
    "Report": "runs.report",
    "Trace": "schema.trace",
    "Verdict": "schema.verdict",
    "agent_judge": "graphs.agent_judge",
    "answer_relevance": "graphs.answer_relevance",
    "check": "graphs.check",
    "context_precision": "graphs.context_precision",
    "context_recall": "graphs.context_recall",
    "evaluate": "runs.evaluate",
    "evaluation_safe": "tools.marks",
    "fact_check": "graphs.fact_check",
    "hallucination": "graphs.hallucination",
    "read_only": "tools.marks",
    "rubric": "graphs.rubric",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'judgegraph' has no attribute {name!r}")
        return getattr(import_module(f"judgegraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
