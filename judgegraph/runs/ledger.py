"""Where the verdicts of one run go: into memory, or into a store from which it can carry on."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from judgegraph.runs.content import without_text
from judgegraph.runs.job import Job, body_of, hash_of
from judgegraph.runs.plan import Plan
from judgegraph.runs.rates import Rates
from judgegraph.schema.case import Case
from judgegraph.schema.verdict import CaseVerdict
from judgegraph.targets.trial import Produced

if TYPE_CHECKING:
    from judgegraph.runs.store import Store


class Ledger:
    def __init__(self) -> None:
        self._held: dict[int, CaseVerdict] = {}

    def earlier_verdict(self, job: Job) -> CaseVerdict | None:
        return None

    async def add(self, job: Job, verdict: CaseVerdict) -> None:
        self._held[job.position] = verdict

    def earlier_output(self, key: str) -> Produced | None:
        return None

    async def add_output(self, key: str, produced: Produced) -> None:
        """Keeps what the target produced, if it can."""

    def end(self, rates: Iterable[Rates], *, finished: bool) -> None:
        """`finished` means that nothing is left to carry on."""

    def read(self) -> Iterator[CaseVerdict]:
        return (self._held[position] for position in sorted(self._held))


class StoredLedger(Ledger):
    """Each start is a run of its own, so two at once cannot overwrite each other's verdicts."""

    def __init__(self, store: "Store", plan: Plan, fresh: bool) -> None:
        super().__init__()
        self._store = store
        self._key = key = plan.key()
        self._content = plan.settings.content
        if fresh:
            store.retire_runs(key)
        self._earlier_runs = store.resumable_runs(key)
        self._run = store.start_run(key, plan.name, self._content, plan.judges.values())

    def earlier_verdict(self, job: Job) -> CaseVerdict | None:
        if not self._earlier_runs:
            return None
        verdict = self._store.find_verdict(
            self._earlier_runs, job.case_hash, job.name, job.judge.version
        )
        return None if verdict is None else verdict.model_copy(update=job.place())

    def earlier_output(self, key: str) -> Produced | None:
        found = self._store.find_output(self._earlier_runs, key) if self._earlier_runs else None
        return None if found is None else Produced(Case(**json.loads(found[0])), found[1])

    async def add_output(self, key: str, produced: Produced) -> None:
        if self._content == "keep":
            body = body_of(produced.case)
            await self._store.add_output(self._run, key, hash_of(body), body, produced.failure)

    async def add(self, job: Job, verdict: CaseVerdict) -> None:
        case_body: str | None = job.case_body
        if self._content == "omit":
            await super().add(job, verdict)  # The caller still gets the whole verdict.
            verdict, case_body = without_text(verdict), None
        await self._store.add_verdict(self._run, job.position, verdict, job.case_hash, case_body)

    def end(self, rates: Iterable[Rates], *, finished: bool) -> None:
        self._store.end_run(self._run, rates)
        if finished:
            self._store.retire_runs(self._key)

    def read(self) -> Iterator[CaseVerdict]:
        from judgegraph.runs.store import read_verdicts

        if self._content == "omit":
            return super().read()
        return read_verdicts(self._store.path, self._run)
