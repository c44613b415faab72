"""What every verifier is to the hallucination judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from judgegraph.schema.case import Case
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Claim


@dataclass(frozen=True)
class Findings:
    """Every claim that was given, in order. With a `fault`, some are still `unjudged`."""

    claims: list[Claim]
    fault: Fault | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Verifier(Protocol):
    name: str

    def describe(self) -> Any:
        """JSON data that changes whenever the verifier's findings may."""

    async def verify(
        self, claims: Sequence[Claim], case: Case, kinds: Sequence[str] = ()
    ) -> Findings:
        """Where the contexts come from a run, `kinds` says what each one is."""
