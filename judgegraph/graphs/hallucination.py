"""hallucination: is every claim of the output grounded in the contexts?"""

from collections.abc import Callable
from typing import Annotated, Any

from langgraph.types import Checkpointer
from pydantic import Field

from judgegraph.graphs.compile import compile_judge
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.options import validated
from judgegraph.graphs.spec import Spec
from judgegraph.nodes.claims import ClaimNodes, ClaimsState
from judgegraph.runtime.digest import source_digest
from judgegraph.text import passages, remarks, sentences
from judgegraph.verifiers.choose import choose_verifier
from judgegraph.verifiers.model import ModelVerifier


@validated
def hallucination(
    model: Any = None,
    *,
    verifier: str | Callable[..., Any] | None = None,
    max_context_chars: Annotated[int, Field(ge=1_000)] = 40_000,
    allow_self_evaluation: bool = False,
    name: str = "hallucination",
    version: str | int | float | None = None,
    checkpointer: Checkpointer = None,
) -> Judge:
    """Check each claim of the output against the contexts. Works with or without a model.

    Args:
        model: A model's name, a Model, or any LangChain chat model. Without one, a lexical
            screen compares words, numbers and names.
        verifier: screen, model, or your own function (in a suite, module:attribute).
            By default the model if there is one, and otherwise the screen.
        max_context_chars: How much context goes in one model call. More is read in parts.
        allow_self_evaluation: Let a model judge an output that it wrote.
    """
    chosen = choose_verifier(verifier, model, max_context_chars)
    nodes = ClaimNodes(chosen)
    spec = Spec(
        type="hallucination",
        name=name,
        describe=lambda: [
            [chosen.describe(), allow_self_evaluation, version],
            source_digest(ClaimNodes, passages, remarks, sentences),
        ],
        requires=["output", "contexts"],
        reads={"input", "output", "contexts"},
        clients=[chosen.client] if isinstance(chosen, ModelVerifier) else [],
        allow_self_evaluation=allow_self_evaluation,
        most_usage=nodes.most_usage,
    )
    return compile_judge(
        spec,
        ClaimsState,
        {"plan": nodes.plan, "reason": nodes.reason, "aggregate": nodes.aggregate},
        checkpointer,
    )
