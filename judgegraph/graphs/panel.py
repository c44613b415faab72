"""panel: evaluators or judges vote, discuss, and may leave the last word to a meta-judge."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from langgraph.graph import START, StateGraph
from langgraph.types import Checkpointer
from pydantic import Field

from judgegraph.criteria.brief import Brief
from judgegraph.criteria.examples import MAX_EXAMPLE_CHARS
from judgegraph.criteria.reading import read_criterion
from judgegraph.criteria.showing import USUAL
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.members import asking, most_usage_of, named_judges, versions_of
from judgegraph.graphs.options import ContextChars, Version, validated
from judgegraph.graphs.seats import Seats, Weights
from judgegraph.graphs.spec import Spec
from judgegraph.graphs.wiring import Graph, as_judge
from judgegraph.nodes.panel import META_JUDGE, PanelNodes, PanelState
from judgegraph.schema.errors import ConfigError
from judgegraph.text.transcript import MAX_TRACE_CHARS


@validated
def panel(
    criterion: Any = None,
    evaluators: Any = None,
    *,
    judges: Any = None,
    meta_judge: Any = None,
    always_ask_meta_judge: bool = False,
    max_iterations: Annotated[int, Field(ge=0, le=100)] = 2,
    weights: Weights | None = None,
    categories: Any = None,
    threshold: float | None = None,
    examples: Any = None,
    show: Sequence[str] | None = None,
    max_trace_chars: ContextChars = MAX_TRACE_CHARS,
    max_example_chars: ContextChars = MAX_EXAMPLE_CHARS,
    allow_self_evaluation: bool = False,
    name: str = "panel",
    version: Version = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Let several models judge by one criterion and discuss it, or let any judges vote.

    Args:
        criterion: Words, a template's name or a file, as for a rubric. Judges alone need none.
        evaluators: Each a model, or a model with an opening prompt and a name.
        judges: Judges of any type, which vote once.
        meta_judge: A model, or a model with a prompt, that gives the final label.
        always_ask_meta_judge: Ask it even when all agree.
        max_iterations: The most rounds of discussion, from 0 to 100.
        weights: A list with one for each member, or a mapping from their names.
        categories: As for a rubric.
        threshold: As for a rubric.
        examples: As for a rubric.
        show: As for a rubric.
        max_trace_chars: As for a rubric.
        max_example_chars: As for a rubric.
        allow_self_evaluation: Let a model judge an output that it wrote.
    """
    if judges is None and _are_judges(criterion):
        criterion, judges = None, criterion
    judges = list(judges) if isinstance(judges, Iterator) else judges
    brief = None
    if criterion is not None:
        read = read_criterion(criterion, categories, threshold, examples)
        usual = (*USUAL, "other_output") if _one_compares(judges) else USUAL
        brief = Brief(read, show, max_example_chars, max_trace_chars=max_trace_chars, usual=usual)
    seats = Seats(brief, evaluators, judges, meta_judge, weights)
    models = [*seats.evaluators.values(), *filter(None, [seats.meta])]
    if not models and any(o is not None for o in (brief, categories, threshold, examples, show)):
        raise ConfigError("A criterion and its options are for evaluators or a meta_judge.")
    if always_ask_meta_judge and not seats.meta:
        raise ConfigError("always_ask_meta_judge needs a meta_judge.")

    rules = always_ask_meta_judge, max_iterations, seats.private()
    nodes = PanelNodes(brief, seats.evaluators, seats.weights, seats.meta, *rules)
    members = list(seats.judges.values())
    specs = [judge.spec for _, judge in members]
    demands = brief.demands() if brief else {"requires": [], "reads": set()}
    demands["reads"] |= {path for member in specs for path in member.reads}
    spec = Spec(
        type="panel",
        name=name,
        describe=lambda: [nodes.describe(), versions_of(members), allow_self_evaluation, version],
        **demands,
        members=specs,
        clients=[each.client for each in models],
        brief=brief,
        allow_self_evaluation=allow_self_evaluation,
        most_usage=most_usage_of(specs, nodes.most_usage),
    )
    return as_judge(_graph(nodes, seats), spec, checkpointer, steps=2 * max_iterations + 4)


def _graph(nodes: PanelNodes, seats: Seats) -> Graph:
    voters = {node: partial(nodes.evaluate, each) for node, each in seats.evaluators.items()}
    voters |= {node: asking(*member, nodes.as_a_vote) for node, member in seats.judges.items()}
    onward = (*seats.evaluators, *[META_JUDGE] * bool(seats.meta))

    graph: Graph = StateGraph(PanelState).add_node("plan", nodes.plan).add_edge(START, "plan")
    for node, vote in voters.items():
        graph.add_node(node, vote).add_edge("plan", node).add_edge(node, "aggregate")
    graph.add_node("aggregate", nodes.aggregate, destinations=onward)
    return graph.add_node(META_JUDGE, nodes.meta_judge) if seats.meta else graph


def _one_compares(judges: Any) -> bool:
    members = [] if judges is None else named_judges(judges)
    specs = (spec for _, judge in members for spec in judge.spec.with_members())
    return any(spec.type == "pairwise" for spec in specs)


def _are_judges(given: Any) -> bool:
    """As in `panel([first, second])`, which reads like `all_of`."""
    items = given.values() if isinstance(given, Mapping) else [given]
    return isinstance(given, list | tuple) or any(isinstance(item, Judge) for item in items)
