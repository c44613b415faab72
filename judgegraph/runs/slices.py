"""Slice: one judge's figures over a run, or over the cases of it that have one tag."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, starmap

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
    # Where each decided case starts among the scores.
    _starts: "array[int]" = field(default_factory=lambda: array("L"))
    # Whether the case at hand has its start there yet.
    _is_counted: bool = False

    def add(self, mark: Mark, truth: bool | None) -> None:
        """In the run's order, in which the attempts at one case are together."""
        self.counts[mark.status] += 1
        self.cost = None if self.cost is None or mark.cost is None else self.cost + mark.cost
        if mark.repeat in (None, 1):
            self._is_counted = False
        if mark.score is None:
            return
        if not self._is_counted:
            self._starts.append(len(self.scores))
        self._is_counted = True
        if truth is not None:
            self.truths[len(self.scores)] = truth
        self.scores.append(mark.score)

    @property
    def raw(self) -> Estimate | None:
        """Attempts at one case are not independent, so they count as one in the interval."""
        if not self.scores:
            return None
        rate, cases = self.counts["pass"] / len(self.scores), len(self._starts)
        return Estimate(rate, *wilson_interval(rate * cases, cases))

    @cached_property
    def corrected(self) -> Estimate | None:
        """From one attempt at each case, a labelled one if it has any, as attempts are alike."""
        if not self.truths:
            return None
        attempts = starmap(range, pairwise([*self._starts, len(self.scores)]))
        rows = [next((row for row in own if row in self.truths), own[0]) for own in attempts]
        return corrected_pass_rate((self.scores[row] for row in rows), map(self.truths.get, rows))

    @property
    def labelled(self) -> int:
        """How many cases have a label."""
        return len({bisect_right(self._starts, row) for row in self.truths})

    def rates(self) -> Rates:
        return Rates(
            self.judge if self.tag is None else self.tag,
            self.counts["pass"],
            self.counts["fail"],
            self.counts["abstain"],
            self.counts["error"],
            self.raw and (self.raw.low, self.raw.high),
            corrected=self.corrected,
            labelled=self.labelled,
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
