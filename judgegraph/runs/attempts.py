"""Attempts: one judge's passes for each case, when a target is run on it several times."""

from collections import Counter
from collections.abc import Callable

from judgegraph.schema.verdict import CaseVerdict
from judgegraph.stats.repeats import pass_at_k, pass_hat_k


class Attempts:
    """A case counts only if all of its attempts were decided, since any other might differ."""

    def __init__(self, repeats: int) -> None:
        self.repeats = repeats
        self.left_out = 0
        # How many cases had each number of passes, and how many had any decided attempt.
        self._cases_by_passes: Counter[int] = Counter()
        self.decided_cases = 0
        self._open: dict[str, list[str]] = {}

    def add(self, verdict: CaseVerdict) -> None:
        statuses = self._open.setdefault(verdict.case_id, [])
        is_decided, was_decided = verdict.score is not None, {"pass", "fail"} & set(statuses)
        self.decided_cases += is_decided and not was_decided
        statuses.append(verdict.status)
        if len(statuses) < self.repeats:
            return
        del self._open[verdict.case_id]
        decided = statuses.count("pass") + statuses.count("fail")
        if decided == self.repeats:
            self._cases_by_passes[statuses.count("pass")] += 1
        else:
            self.left_out += 1

    @property
    def cases(self) -> int:
        return self._cases_by_passes.total()

    def pass_at_k(self) -> dict[int, float]:
        return self._means(pass_at_k)

    def pass_hat_k(self) -> dict[int, float]:
        return self._means(pass_hat_k)

    def _means(self, estimate: Callable[[int, int, int], float]) -> dict[int, float]:
        counts = self._cases_by_passes.items()
        return {
            k: sum(cases * estimate(passes, self.repeats, k) for passes, cases in counts)
            / self.cases
            for k in range(1, self.repeats + 1)
            if self.cases
        }
