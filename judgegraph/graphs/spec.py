"""What a run needs to know about a judge, beside its graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from judgegraph.llm.client import Client
from judgegraph.llm.identity import same_model
from judgegraph.runtime.digest import digest
from judgegraph.schema.case import Case
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Usage


@dataclass
class Spec:
    type: str
    name: str
    # Returns JSON data for everything that shapes a verdict.
    describe: Callable[[], Any]
    # The fields that a case must have, and all those that the judge looks at.
    requires: Sequence[str]
    reads: Collection[str]
    clients: Sequence[Client] = ()
    allow_self_evaluation: bool = False
    most_usage: Callable[[Case], Usage] = lambda case: Usage()
    known_version: str | None = field(default=None, init=False)

    def version(self) -> str:
        """Worked out at first use, when the helpers of a user's function all exist."""
        return self.known_version or self.refresh_version()

    def refresh_version(self) -> str:
        self.known_version = digest([self.type, self.describe()])[:16]
        return self.known_version

    def admit(self, case: Case) -> None:
        """Raise a `Fault` if this judge must not take this case."""
        if missing := [path for path in self.requires if case.lookup(path) is None]:
            message = f"This judge needs the case's {' and '.join(missing)}, and none was given."
            raise Fault("missing_input", message)
        author = case.produced_by.model if case.produced_by else None
        for client in self.clients:
            if author and same_model(author, client.name) and not self.allow_self_evaluation:
                raise Fault(
                    "self_evaluation",
                    f"{client.name} wrote this output, and models favour their own. "
                    "Judge with another model, or set allow_self_evaluation.",
                )
