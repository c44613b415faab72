"""Votes: where the members of a panel stand, and what a majority of them decides."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from judgegraph.nodes.outcome import Outcome, Update, abstained, decided, faulted
from judgegraph.schema.errors import Fault
from judgegraph.stats.voting import Count, exact
from judgegraph.text.plurals import counted


class Votes:
    """Each member's latest verdict, up to round `until`. Its `details` hold its round and weight.

    `labels` are those of the panel's categories, from the lowest score to the highest, with their
    status. A member that is a judge, with a standard of its own, has a say only in the status.
    """

    def __init__(
        self, children: Sequence[Outcome], labels: dict[str, str], until: int | None = None
    ) -> None:
        self._labels = labels
        self.by_name = {
            child["judge"]: child
            for child in children
            if "weight" in child["details"]
            and child["details"]["round"] <= (until or len(children))
        }
        self.all = list(self.by_name.values())
        self.cast = [vote for vote in self.all if vote["status"] in ("pass", "fail")]
        self.errors = [vote for vote in self.all if vote["status"] == "error"]
        self.round: int = max(vote["details"]["round"] for vote in self.all)
        self.count = Count.of((vote["status"], _weight(vote)) for vote in self.all)

    @property
    def are_split(self) -> bool:
        labels = {self.label_of(vote) for vote in self.cast} - {None}
        return len(labels) > 1 or len({vote["status"] for vote in self.cast}) > 1

    @property
    def agreement(self) -> float:
        """The share of all the members that is in the largest group with one view."""
        views = {(vote["status"], self.label_of(vote)) for vote in self.cast}
        sizes = (
            sum(
                vote["status"] == status and self.label_of(vote) in (label, None)
                for vote in self.cast
            )
            for status, label in views
        )
        return max(sizes, default=0) / len(self.all)

    def label_of(self, vote: Outcome) -> str | None:
        label: str = vote.get("label") or ""
        is_ours = "by_a_judge" not in vote["details"] and self._labels.get(label) == vote["status"]
        return label if is_ours else None

    def majority(self, **fields: Any) -> Update:
        """The status comes first, so that two passing labels do not split the vote for a pass."""
        status, tally = self.count.result, self.tally()
        if status == "error":
            first = self.errors[0]
            message = f"{tally} The missing votes could decide it. {_quoted(first)}"
            return faulted(Fault(first["error"]["kind"], message), **fields)
        if status == "abstain":
            why = "It is a tie." if self.cast else _quoted(self.all[0])
            return abstained(f"{tally} {why}", label="tie" if self.cast else None, **fields)

        side = [vote for vote in self.cast if vote["status"] == status]
        label = self._label_among(side)
        backers = [vote for vote in side if self.label_of(vote) == label]
        score = sum(exact(vote["score"]) * exact(_weight(vote)) for vote in backers) / sum(
            exact(_weight(vote)) for vote in backers
        )
        reason = f"{tally} {_quoted(max(backers, key=_weight))}"
        if not self._labels and len({vote.get("label") for vote in side}) == 1:
            label = side[0].get("label")
        return decided(status == "pass", reason, score=float(score), label=label, **fields)

    def tally(self) -> str:
        """Such as "Votes: 2 helpful, 1 unhelpful, 1 error." """
        groups: dict[str, list[Outcome]] = defaultdict(list)
        for vote in self.all:
            groups[self.label_of(vote) or vote["status"]].append(vote)
        is_weighted = any(_weight(vote) != 1 for vote in self.all)
        parts = []
        for view, votes in sorted(groups.items(), key=lambda group: -len(group[1])):
            weight = f" (weight {sum(map(_weight, votes)):g})" if is_weighted else ""
            parts.append(f"{len(votes)} {view}{weight}")
        rounds = self.round - 1
        after = f" after {counted(rounds, 'round')} of discussion" if rounds else ""
        return f"Votes{after}: {', '.join(parts)}."

    def _label_among(self, side: Sequence[Outcome]) -> str | None:
        """Of labels with equal weight, the one nearest to the threshold claims the least."""
        weights: dict[str | None, Fraction] = defaultdict(Fraction)
        for vote in side:
            weights[self.label_of(vote)] += exact(_weight(vote))
        order = list(self._labels) if side[0]["status"] == "pass" else list(self._labels)[::-1]
        return max(filter(weights.__contains__, order), key=weights.__getitem__, default=None)


def _weight(vote: Outcome) -> float:
    return float(vote["details"]["weight"])


def _quoted(vote: Outcome) -> str:
    return f"{vote['judge']}: {vote['reason']}"
