"""Target: how a user names the application that a run calls for each case."""

from typing import Any

from judgegraph.schema.settings import Settings


class Target(Settings):
    """`app` is a function, a Runnable or a compiled graph, or `module:attribute` for one.

    `resume` answers a graph's interrupts: a value, or a function of the request. Without it, a
    run that pauses ends there.
    """

    app: Any
    name: str | None = None
    version: str | None = None
    model: str | None = None
    resume: Any = None
