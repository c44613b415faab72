"""all_of and any_of: several judges as one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer

from judgegraph.graphs.code_judge import Version
from judgegraph.graphs.judge import Judge, require_judge
from judgegraph.graphs.spec import Spec
from judgegraph.graphs.wiring import Graph, as_judge
from judgegraph.nodes.aggregate import add_up, add_up_any
from judgegraph.nodes.outcome import Outcome, Update
from judgegraph.nodes.state import ParentState, case_of
from judgegraph.runtime.digest import source_digest
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError, Fault
from judgegraph.schema.verdict import Usage

Judges = Judge | Iterable[Judge] | Mapping[str, Judge]

MAX_MEMBERS = 100


def all_of(
    judges: Judges,
    *more: Judge,
    name: str = "all_of",
    version: Version = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Pass if every judge passes, and fail if one fails. Otherwise it is an error or abstains.

    Args:
        judges: A list of judges, or a mapping from names to judges.
    """
    return _combined("all_of", add_up, _named(judges, more), name, version, checkpointer)


def any_of(
    judges: Judges,
    *more: Judge,
    name: str = "any_of",
    version: Version = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Pass if one judge passes, and fail if every one fails. Otherwise it is an error or abstains.

    Args:
        judges: A list of judges, or a mapping from names to judges.
    """
    return _combined("any_of", add_up_any, _named(judges, more), name, version, checkpointer)


def _named(judges: Judges, more: Sequence[Judge]) -> list[tuple[str, Judge]]:
    if isinstance(judges, Mapping):
        named = [(str(name), require_judge(judge)) for name, judge in judges.items()]
    else:
        listed = (
            judges if isinstance(judges, Iterable) and not isinstance(judges, str) else [judges]
        )
        named = [(require_judge(judge).spec.name, judge) for judge in listed]
    named += [(require_judge(judge).spec.name, judge) for judge in more]
    if not 1 <= len(named) <= MAX_MEMBERS:
        raise ConfigError(f"judges: Expected 1 to {MAX_MEMBERS} judges, found {len(named)}.")
    return named


def _combined(
    type: str,
    rule: Callable[[Sequence[Outcome]], Update],
    members: Sequence[tuple[str, Judge]],
    name: str,
    version: Version,
    checkpointer: Checkpointer,
) -> Judge:
    async def aggregate(state: ParentState) -> Update:
        return rule(state["children"])

    def most_usage(case: Case) -> Usage:
        total = Usage()
        for spec in specs:
            with suppress(Fault):
                spec.admit(case)
                total += spec.most_usage(case) if spec.most_usage else Usage()
        return total

    specs = [judge.spec for _, judge in members]
    spec = Spec(
        type=type,
        name=name,
        describe=lambda: [
            [[called, judge.spec.refresh_version()] for called, judge in members],
            [source_digest(rule), version],
        ],
        requires=[],
        reads={path for member in specs for path in member.reads},
        members=specs,
        most_usage=most_usage if all(member.most_usage for member in specs) else None,
    )
    graph: Graph = StateGraph(ParentState).add_node("aggregate", aggregate)
    for number, (called, judge) in enumerate(members):
        # LangGraph gathers parallel writes in the order of their nodes' names.
        node = f"{number:02} {judge.spec.type}"
        graph.add_node(node, _asking(called, judge)).add_edge(START, node).add_edge(
            node, "aggregate"
        )
    return as_judge(graph, spec, checkpointer)


def _asking(name: str, judge: Judge) -> Any:
    async def ask(state: ParentState, config: RunnableConfig) -> Update:
        verdict = (await judge.ainvoke(case_of(state), config))["verdict"]
        return {"verdict": verdict.model_copy(update={"judge": name})}

    return ask
