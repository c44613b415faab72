"""Slice: one judge's figures over a run, or over the cases of it that have one tag."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from judgegraph.runs.marks import Mark
from judgegraph.runs.rates import Rates
from judgegraph.stats.correction import corrected_pass_rate
from judgegraph.stats.intervals import Estimate, wilson_interval

# By judge and tag. With None for a tag, all the cases.
Slices = Mapping[tuple[str, str | None], "Slice"]


@dataclass
class Slice:
    """`scores` are those of the decided verdicts, and `truths` people's labels by place in them."""

    judge: str
    tag: str | None
    counts: Counter[str] = field(default_factory=Counter)
    scores: "array[float]" = field(default_factory=lambda: array("d"))
    truths: dict[int, bool] = field(default_factory=dict)
    cost: float | None = 0.0
    _decided_cases: int = 0
    _is_counted: bool = False

    def add(self, mark: Mark, truth: bool | None) -> None:
        """In the run's order, in which the attempts at one case are together."""
        self.counts[mark.status] += 1
        self.cost = None if self.cost is None or mark.cost is None else self.cost + mark.cost
        self._is_counted &= (mark.repeat or 1) > 1
        if mark.score is None:
            return
        self._decided_cases += not self._is_counted
        self._is_counted = True
        if truth is not None:
            self.truths[len(self.scores)] = truth
        self.scores.append(mark.score)

    @property
    def raw(self) -> Estimate | None:
        """Attempts at one case are not independent, so they count as one in the interval."""
        if not self.scores:
            return None
        rate, cases = self.counts["pass"] / len(self.scores), self._decided_cases
        return Estimate(rate, *wilson_interval(rate * cases, cases))

    @cached_property
    def corrected(self) -> Estimate | None:
        labels = map(self.truths.get, range(len(self.scores)))
        return corrected_pass_rate(self.scores, labels) if self.truths else None

    def rates(self) -> Rates:
        return Rates(
            self.judge if self.tag is None else self.tag,
            self.counts["pass"],
            self.counts["fail"],
            self.counts["abstain"],
            self.counts["error"],
            self.raw and (self.raw.low, self.raw.high),
            corrected=self.corrected,
            labelled=len(self.truths),
        )


def slices_of(marks: Iterable[Mark], sample: Mapping[int, bool]) -> Slices:
    """`sample` holds random labels by position, beside those that came with the run."""
    slices: dict[tuple[str, str | None], Slice] = {}
    for mark in marks:
        for tag in (None, *mark.tags):
            if (mark.judge, tag) not in slices:
                slices[mark.judge, tag] = Slice(mark.judge, tag)
            slices[mark.judge, tag].add(mark, sample.get(mark.position, mark.truth))
    return slices
