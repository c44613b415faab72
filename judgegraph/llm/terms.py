"""What calls to one model cost, and how long and how often we try."""

from dataclasses import dataclass

from pydantic import Field

from judgegraph.runtime.pacing import Pace
from judgegraph.schema.settings import Settings


class Price(Settings):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1_000_000


@dataclass(frozen=True)
class Terms:
    timeout: float
    max_attempts: int
    max_time: float
    price: Price | None
    pace: Pace | None = None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.price.of(input_tokens, output_tokens) if self.price else None
