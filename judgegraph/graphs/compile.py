"""Compiling a chain of nodes into a judge."""

from typing import Any, get_type_hints

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer

from judgegraph.graphs.judge import Judge
from judgegraph.graphs.spec import Spec
from judgegraph.nodes.state import Output, State, case_of
from judgegraph.nodes.step import Body, Step
from judgegraph.nodes.verdict import WriteVerdict
from judgegraph.schema.case import Case


def compile_judge(
    spec: Spec, state: type[State], nodes: dict[str, Body], checkpointer: Checkpointer
) -> Judge:
    """Run `nodes` in order. Any of them can skip the rest, and every path ends at `verdict`."""
    graph: StateGraph[Any, None, Any, Any] = StateGraph(
        state, input_schema=Case, output_schema=Output
    )
    names = [*nodes, "verdict"]
    working_state = get_type_hints(state).keys() - Case.model_fields.keys()

    for name, then in zip(nodes, names[1:], strict=True):
        if name == names[0]:
            step = Step(_admitting(spec, nodes[name]), then, reset=working_state)
        else:
            step = Step(nodes[name], then, reset=())
        graph.add_node(name, step, destinations=tuple(dict.fromkeys((then, "verdict"))))
    graph.add_node("verdict", WriteVerdict(spec.name, spec.version))
    graph.add_edge(START, names[0])
    graph.add_edge("verdict", END)

    # False, unlike None, also keeps a judge out of its host's checkpoints.
    compiled = graph.compile(checkpointer=checkpointer or False, name=spec.name)
    limited = compiled.with_config(recursion_limit=len(names) + 1)
    return Judge(spec=spec, **vars(limited))


def _admitting(spec: Spec, body: Body) -> Body:
    def admit_then_run(state: State) -> Any:
        spec.admit(case_of(state))
        return body(state)

    return admit_then_run
