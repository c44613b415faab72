"""Ledger: where the verdicts of one run go. This one holds them in memory."""

from collections.abc import Iterable, Iterator

from judgegraph.runs.assessment import Assessment, Known, Terms, assess
from judgegraph.runs.job import Job
from judgegraph.runs.marks import Mark
from judgegraph.runs.plan import Plan
from judgegraph.runs.rates import Rates
from judgegraph.schema.verdict import CaseVerdict
from judgegraph.targets.trial import Produced


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self.run: int | None = None
        self._plan = plan
        self._held: dict[int, CaseVerdict] = {}
        self._marks: list[Mark] = []

    def earlier_verdict(self, job: Job) -> CaseVerdict | None:
        return None

    async def add(self, job: Job, verdict: CaseVerdict) -> None:
        self._held[job.position] = verdict
        self._marks.append(self._mark(job, verdict))

    def earlier_output(self, key: str) -> Produced | None:
        return None

    async def add_output(self, key: str, produced: Produced) -> None:
        """Keeps what the target produced, if it can."""

    def assess(self, terms: Terms) -> Assessment:
        return assess(lambda: sorted(self._marks), terms, Known(self._plan.baseline))

    def end(self, rates: Iterable[Rates], terms: Terms, *, finished: bool) -> None:
        """`finished` means that nothing is left to carry on."""

    def read(self) -> Iterator[CaseVerdict]:
        return (self._held[position] for position in sorted(self._held))

    def _mark(self, job: Job, verdict: CaseVerdict) -> Mark:
        return job.mark(verdict, self._plan.truths.get(job.name, {}).get(verdict.case_id))
