"""Gates: what a run must reach, and the exit code that follows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field, model_validator

from judgegraph.runs.summary import Summary
from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.settings import Settings

FELL_SHORT = 1
COULD_NOT_JUDGE = 3
_DEFAULT_MAX_ERROR_RATE = 0.0
_DEFAULT_MAX_ABSTAIN_RATE = 0.5


class Gate(Settings):
    """Conditions on one judge, or on every judge when `judge` is left out."""

    judge: str | None = None
    min_pass_rate: float | None = Field(default=None, ge=0, le=1)
    max_error_rate: float | None = Field(default=None, ge=0, le=1)
    max_abstain_rate: float | None = Field(default=None, ge=0, le=1)

    @model_validator(mode="after")
    def _has_a_condition(self) -> "Gate":
        if not self.model_dump(exclude={"judge"}, exclude_none=True):
            raise ValueError("A gate needs min_pass_rate, max_error_rate or max_abstain_rate.")
        return self


@dataclass(frozen=True)
class GateResult:
    """`exit_code` is 0 when the gate holds."""

    judge: str | None
    exit_code: int
    message: str
    # The tolerance that was passed, if one was.
    key: str | None = None

    @property
    def holds(self) -> bool:
        return self.exit_code == 0


def check_judge_names(gates: Sequence[Gate], judges: Collection[str]) -> None:
    for gate in gates:
        if gate.judge is not None and gate.judge not in judges:
            raise ConfigError(f"gates: {unknown('judge', gate.judge, judges)}")


def apply_gates(gates: Sequence[Gate], summary: Summary) -> Iterator[GateResult]:
    own = [gate for gate in gates if gate.judge in (None, summary.judge)]
    # A tolerance for this judge replaces one for all. Of several, the strictest counts.
    by_priority = [[gate for gate in own if gate.judge], own]
    doubts = {}
    for name, count, default in (
        ("max_error_rate", summary.errors, _DEFAULT_MAX_ERROR_RATE),
        ("max_abstain_rate", summary.abstained, _DEFAULT_MAX_ABSTAIN_RATE),
    ):
        stated = (
            [rate for gate in group if (rate := getattr(gate, name)) is not None]
            for group in by_priority
        )
        allowed = next((min(rates) for rates in stated if rates), default)
        if count / summary.total > allowed:
            what = "ended in an error" if name == "max_error_rate" else "abstained"
            doubts[name] = f"{count:,} of {summary.total:,} {what}, above {name} {allowed:g}."
    yield from (GateResult(summary.judge, COULD_NOT_JUDGE, doubts[key], key) for key in doubts)

    for gate in own:
        if gate.min_pass_rate is not None:
            yield _pass_rate(summary, gate.min_pass_rate, trusted=not doubts)
    if not gates and summary.failed:
        message = f"{summary.failed:,} failed. With no gate, such as min_pass_rate, none may."
        yield GateResult(summary.judge, FELL_SHORT, message)


def _pass_rate(summary: Summary, minimum: float, *, trusted: bool) -> GateResult:
    gate = f"min_pass_rate {minimum:g}"
    if summary.pass_rate is None or not trusted:
        message = f"Too few cases were decided to apply {gate}."
        return GateResult(summary.judge, COULD_NOT_JUDGE, message)
    rate = f"{summary.passed:,} of {summary.passed + summary.failed:,} decided cases passed"
    if summary.pass_rate >= minimum:
        return GateResult(summary.judge, 0, f"{rate}, which meets {gate}.")
    return GateResult(summary.judge, FELL_SHORT, f"{rate}, which is below {gate}.")
