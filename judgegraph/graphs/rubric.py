"""rubric: a criterion in plain words, judged by a model."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Checkpointer

from judgegraph.graphs.judge import Judge
from judgegraph.graphs.options import ContextChars, required_model, validated
from judgegraph.graphs.spec import Spec
from judgegraph.graphs.wiring import as_judge, chain
from judgegraph.llm.prompt import PromptFile
from judgegraph.nodes.rubric import RubricNodes, RubricState
from judgegraph.nodes.showing import Showing
from judgegraph.schema.criterion import PASS_OR_FAIL, Criterion
from judgegraph.text.transcript import MAX_TRACE_CHARS


@validated
def rubric(
    criterion: str,
    model: Any = None,
    *,
    categories: Any = PASS_OR_FAIL,
    threshold: float = 0.5,
    show: Sequence[str] | None = None,
    max_trace_chars: ContextChars = MAX_TRACE_CHARS,
    allow_self_evaluation: bool = False,
    name: str = "rubric",
    version: str | int | float | None = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Judge the output by a criterion in plain words. Needs a model.

    Args:
        criterion: What a good output does, such as "The reply stays polite."
        model: A model's name, a Model, or any LangChain chat model.
        categories: Each with a label, a definition, a score from 0 to 1 and, if you like,
            examples. By default, pass and fail.
        threshold: The lowest score that passes.
        show: The fields that the model sees beside the output, such as reference or metadata.KEY.
            Every case must then have them. By default: input, contexts, reference and trace.
        max_trace_chars: How much of a trace the model sees. The verdict says what was cut.
        allow_self_evaluation: Let a model judge an output that it wrote.
    """
    nodes = RubricNodes(
        criterion=Criterion(criterion=criterion, categories=categories, threshold=threshold),
        showing=Showing(show, max_trace_chars),
        client=required_model(model, "rubric"),
        template=PromptFile("rubric"),
    )
    return rubric_judge(nodes, allow_self_evaluation, name, version, checkpointer)


def rubric_judge(
    nodes: RubricNodes,
    allow_self_evaluation: bool,
    name: str,
    version: str | int | float | None,
    checkpointer: Checkpointer,
) -> Judge:
    spec = Spec(
        type="rubric",
        name=name,
        describe=lambda: [nodes.describe(), allow_self_evaluation, version],
        requires=["output", *nodes.showing.required],
        reads={"output", *nodes.showing.paths},
        clients=[nodes.client],
        allow_self_evaluation=allow_self_evaluation,
        most_usage=nodes.most_usage,
    )
    return as_judge(chain(RubricState, plan=nodes.plan, reason=nodes.reason), spec, checkpointer)
