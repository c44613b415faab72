"""pairwise: is the output better than another, whichever of them is shown first?"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langgraph.types import Checkpointer

from judgegraph.criteria.brief import Brief
from judgegraph.criteria.reading import read_criterion
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.options import Version, required_model, validated
from judgegraph.graphs.spec import Spec
from judgegraph.graphs.wiring import as_judge, chain
from judgegraph.llm.prompt import PromptFile
from judgegraph.nodes.pairwise import ORDERS, PairwiseNodes, PairwiseState
from judgegraph.schema.criterion import Category

_CRITERION = "The output does exactly what the input asks for, and what it says is true."
_CATEGORIES = (
    Category(label="win", definition="The output is better than the other.", score=1),
    Category(label="loss", definition="The other output is better.", score=0),
)


@validated
def pairwise(
    criterion: Any = None,
    model: Any = None,
    *,
    show: Sequence[str] | None = None,
    allow_self_evaluation: bool = False,
    name: str = "pairwise",
    version: Version = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Pass if the output beats other_output in both orders, and fail if it loses. Needs a model.

    Args:
        criterion: Words, a template's name or a file. By default, doing what was asked, correctly.
        model: A model's name, a Model, or any LangChain chat model.
        show: The fields that the model sees beside the two. By default: input, contexts and
            reference.
        allow_self_evaluation: Let a model judge an output that it wrote.
    """
    client = required_model(model, "pairwise")
    read = read_criterion(_CRITERION if criterion is None else criterion, _CATEGORIES, 0.5)
    # A trace belongs to one of the two, and would tell which.
    brief = Brief(read, show, usual=("input", "contexts", "reference"))
    nodes = PairwiseNodes(brief, client, PromptFile("pairwise"))
    demands = brief.demands()
    demands["requires"].append("other_output")
    demands["reads"].add("other_output")
    spec = Spec(
        type="pairwise",
        name=name,
        describe=lambda: [nodes.describe(), allow_self_evaluation, version],
        **demands,
        clients=[client],
        brief=brief,
        allow_self_evaluation=allow_self_evaluation,
        most_usage=nodes.most_usage,
    )
    graph = chain(PairwiseState, plan=nodes.plan).add_node("aggregate", nodes.aggregate)
    for order in ORDERS:
        graph.add_node(order, partial(nodes.compare, order))
        graph.add_edge("plan", order).add_edge(order, "aggregate")
    return as_judge(graph, spec, checkpointer)
