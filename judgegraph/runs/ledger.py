"""Where the verdicts of one run go: into memory, or into a store from which it can carry on."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from judgegraph.graphs.judge import Judge
from judgegraph.runs.content import Content, without_text
from judgegraph.schema.case import Case
from judgegraph.schema.verdict import CaseVerdict

if TYPE_CHECKING:
    from judgegraph.runs.store import Store


@dataclass(frozen=True)
class Job:
    """One case for one judge. `position` orders the jobs by case, and then by judge."""

    position: int
    case: Case
    name: str
    judge: Judge

    @property
    def case_id(self) -> str:
        return self.case.id or ""  # A dataset gives every case one.

    @cached_property
    def case_body(self) -> str:
        return self.case.model_dump_json(exclude_defaults=True)

    @cached_property
    def case_hash(self) -> str:
        return hashlib.sha256(self.case_body.encode()).hexdigest()


class Ledger:
    def __init__(self) -> None:
        self._held: dict[int, CaseVerdict] = {}

    def earlier_verdict(self, job: Job) -> CaseVerdict | None:
        return None

    async def add(self, job: Job, verdict: CaseVerdict) -> None:
        self._held[job.position] = verdict

    def end(self, *, finished: bool) -> None:
        """`finished` means that nothing is left to carry on."""

    def read(self) -> Iterator[CaseVerdict]:
        return (self._held[position] for position in sorted(self._held))


class StoredLedger(Ledger):
    """Each start is a run of its own, so two at once cannot overwrite each other's verdicts."""

    def __init__(self, store: "Store", key: str, name: str, content: Content, fresh: bool) -> None:
        super().__init__()
        self._store = store
        self._key = key
        self._content = content
        if fresh:
            store.retire_runs(key)
        self._earlier_runs = store.resumable_runs(key)
        self._run = store.start_run(key, name)

    def earlier_verdict(self, job: Job) -> CaseVerdict | None:
        if not self._earlier_runs:
            return None
        return self._store.find_verdict(
            self._earlier_runs, job.case_hash, job.name, job.judge.version
        )

    async def add(self, job: Job, verdict: CaseVerdict) -> None:
        case_body: str | None = job.case_body
        if self._content == "omit":
            await super().add(job, verdict)  # The caller still gets the whole verdict.
            verdict, case_body = without_text(verdict), None
        await self._store.add_verdict(self._run, job.position, verdict, job.case_hash, case_body)

    def end(self, *, finished: bool) -> None:
        self._store.end_run(self._run)
        if finished:
            self._store.retire_runs(self._key)

    def read(self) -> Iterator[CaseVerdict]:
        from judgegraph.runs.store import read_verdicts

        if self._content == "omit":
            return super().read()
        return read_verdicts(self._store.path, self._run)
