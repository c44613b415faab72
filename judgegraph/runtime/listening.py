"""Whether any callback or tracer would hear of what a node does."""

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig


def has_listeners(config: RunnableConfig | None) -> bool:
    """A graph gives its nodes a manager with every handler, those of the environment too.

    Of any other config we cannot tell, and so say yes.
    """
    manager = config and config.get("callbacks")
    return not isinstance(manager, BaseCallbackManager) or bool(manager.handlers)
