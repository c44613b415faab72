"""The judges that langgraph.json lists for LangGraph Studio, set up from the environment."""

import os
from collections.abc import Callable
from functools import partial

from judgegraph.graphs.compile import compile_judge
from judgegraph.graphs.hallucination import hallucination
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.rubric import rubric
from judgegraph.graphs.spec import Spec
from judgegraph.llm.model import Model
from judgegraph.nodes.state import State, faulted
from judgegraph.schema.errors import ConfigError, Fault

_CRITERION = "The output answers the input correctly and helpfully."


def _model() -> Model:
    if not (name := os.environ.get("JUDGEGRAPH_MODEL")):
        raise ConfigError(
            "This judge needs a model. Set JUDGEGRAPH_MODEL, and either OPENAI_API_KEY or "
            "JUDGEGRAPH_BASE_URL, and start the server again."
        )
    return Model(
        model=name,
        base_url=os.environ.get("JUDGEGRAPH_BASE_URL") or None,
        api_key_env="JUDGEGRAPH_API_KEY" if os.environ.get("JUDGEGRAPH_API_KEY") else None,
    )


def _with_model(factory: Callable[..., Judge], name: str) -> Judge:
    """The judge, or one that says what is missing: an exception here would stop the server."""
    try:
        return factory(model=_model(), name=name)
    except ConfigError as error:
        outcome = faulted(Fault("not_configured", str(error)))
    spec = Spec(type="not_configured", name=name, describe=list, requires=(), reads=())
    return compile_judge(spec, State, {"plan": lambda state: outcome}, checkpointer=None)


hallucination_screen = hallucination()
hallucination_model = _with_model(hallucination, "hallucination_model")
rubric_model = _with_model(
    partial(rubric, os.environ.get("JUDGEGRAPH_CRITERION") or _CRITERION), "rubric"
)
