"""Gates: what a run must reach."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.settings import Settings

FELL_SHORT = 1
COULD_NOT_JUDGE = 3

Share = Annotated[float, Field(ge=0, le=1)]
_MODIFIERS = {
    "lower_bound": "min_pass_rate",
    "corrected": "min_pass_rate",
    "percentile": "min_score",
}


class Gate(Settings):
    """Conditions on one judge or on every judge, over the cases with one `tag` or over all."""

    judge: str | None = None
    tag: str | None = None
    min_pass_rate: Share | None = None
    # Which pass rate: the low end of its interval, and the one corrected by people's labels.
    lower_bound: bool = False
    corrected: bool = False
    min_mean_score: Share | None = None
    # The lowest score, or that at a percentile.
    min_score: Share | None = None
    percentile: float = Field(default=0, ge=0, le=100)
    max_error_rate: Share | None = None
    max_abstain_rate: Share | None = None
    max_cost_usd: float | None = Field(default=None, ge=0)
    no_regression: bool = False

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys()
        for modifier in sorted(given & _MODIFIERS.keys()):
            if _MODIFIERS[modifier] not in given:
                raise ValueError(f"{modifier} goes with {_MODIFIERS[modifier]}.")
        if 0 < self.percentile < 1:
            raise ValueError(
                f"percentile is from 0 to 100. Did you mean {100 * self.percentile:g}?"
            )
        conditions = [key for key in Gate.model_fields if key not in ("judge", "tag", *_MODIFIERS)]
        if not given & set(conditions):
            raise ValueError(f"A gate needs one of: {', '.join(conditions)}.")
        return self

    def covers(self, judge: str, tag: str | None) -> bool:
        return self.judge in (None, judge) and self.tag == tag


@dataclass(frozen=True)
class GateResult:
    """`exit_code` is 0 when the gate holds."""

    judge: str | None
    exit_code: int
    message: str
    # The tolerance that was passed, if one was.
    key: str | None = None
    tag: str | None = None

    @property
    def holds(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        subject = ", ".join(filter(None, [self.judge, self.tag and f"tag {self.tag}"]))
        return f"{subject}: {self.message}" if subject else self.message


def check_names(gates: Sequence[Gate], key: str, known: Collection[str]) -> None:
    """That each gate's `judge`, or each one's `tag`, is known."""
    for name in (getattr(gate, key) for gate in gates):
        if name is not None and name not in known:
            raise ConfigError(f"gates: {unknown(key, name, sorted(known)[:1_000])}")
