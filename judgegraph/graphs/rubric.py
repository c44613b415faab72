"""rubric: a criterion in plain words, judged by a model."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Checkpointer

from judgegraph.graphs.compile import compile_judge
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.options import case_paths, validated
from judgegraph.graphs.spec import Spec
from judgegraph.llm.model import client_for
from judgegraph.llm.prompt import PromptFile
from judgegraph.llm.rubric_question import RubricQuestion
from judgegraph.nodes.rubric import RubricNodes, RubricState
from judgegraph.runtime.digest import source_digest
from judgegraph.schema.criterion import PASS_OR_FAIL, Criterion
from judgegraph.schema.errors import ConfigError


@validated
def rubric(
    criterion: str,
    model: Any = None,
    *,
    categories: Any = PASS_OR_FAIL,
    threshold: float = 0.5,
    show: Sequence[str] | None = None,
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
            Every case must then have them. By default: input, contexts and reference, if present.
        allow_self_evaluation: Let a model judge an output that it wrote.
    """
    if model is None:
        raise ConfigError("rubric needs a model: pass model= or --model, or set models.default.")
    nodes = RubricNodes(
        criterion=Criterion(criterion=criterion, categories=categories, threshold=threshold),
        show=("input", "contexts", "reference") if show is None else case_paths(show),
        client=client_for(model),
        template=PromptFile("rubric"),
    )
    spec = Spec(
        type="rubric",
        name=name,
        describe=lambda: [
            [nodes.criterion.model_dump(), show and list(show), allow_self_evaluation, version],
            [nodes.client.identity, nodes.template.source],
            source_digest(RubricNodes, RubricQuestion),
        ],
        requires=["output", *(show or ())],
        reads={"output", *nodes.show},
        clients=[nodes.client],
        allow_self_evaluation=allow_self_evaluation,
        most_usage=nodes.most_usage,
    )
    return compile_judge(
        spec,
        RubricState,
        {"plan": nodes.plan, "reason": nodes.reason},
        checkpointer,
    )
