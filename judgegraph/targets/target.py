"""Target: the application that a run calls for each case."""

import inspect
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import StateGraph

from judgegraph.runtime.digest import digest
from judgegraph.runtime.fingerprint import Fingerprint
from judgegraph.runtime.importing import import_attribute
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.settings import Settings
from judgegraph.targets.callers import Caller
from judgegraph.targets.functions import FunctionCaller
from judgegraph.targets.runnables import RunnableCaller
from judgegraph.targets.script import script_of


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

    @cached_property
    def caller(self) -> Caller:
        app = import_attribute(self.app) if isinstance(self.app, str) else self.app
        if isinstance(app, StateGraph):
            raise ConfigError("The graph is not compiled. Give what its compile() returns.")
        if isinstance(app, Runnable):
            return RunnableCaller(app, self.resume)
        if not callable(app) or isinstance(app, type):
            found = "class" if isinstance(app, type) else type(app).__name__
            raise ConfigError(
                f"Expected a function, a Runnable or a compiled graph, found a {found}."
            )
        if self.resume is not None:
            raise ConfigError("`resume` is only for a compiled graph.")
        return FunctionCaller(app)

    def identity(self) -> dict[str, str | None]:
        """Its name, version and model, for the trace."""
        written = self.app.rpartition(":")[2] if isinstance(self.app, str) else None
        name = self.name or written or self.caller.name
        return {"name": name, "version": self.version or self.code_hash()[:16], "model": self.model}

    def code_hash(self) -> str:
        """Of its own file and the user's functions that it reaches, but not of their data."""
        code = Fingerprint((*self.caller.code, self.resume), with_data=False)()
        resume = None if callable(self.resume) else repr(self.resume)
        return digest([code, self._source(), resume])

    def inspect(self, case: Case) -> None:
        self.caller.inspect(script_of(case))

    def _source(self) -> str | None:
        if not isinstance(self.app, str):
            return None
        with suppress(OSError, TypeError, KeyError):
            file = inspect.getfile(sys.modules[self.app.partition(":")[0]])
            return Path(file).read_bytes().hex()
        return None


def as_target(given: Any) -> Target:
    try:
        target = Target(**given) if isinstance(given, dict) else given
        target = target if isinstance(target, Target) else Target(app=given)
        _ = target.caller
    except ConfigError as error:
        raise ConfigError(f"target: {error}") from error
    return target
