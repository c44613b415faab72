"""Traffic: judging cases as they arrive, and recording them as runs."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from judgegraph.llm.controls import CONFIG_KEY, Controls
from judgegraph.runs.browsing import verdict_id
from judgegraph.runs.content import Content, without_text
from judgegraph.runs.job import Job
from judgegraph.runs.limits import Limits, RunBudget
from judgegraph.runs.rates import Rates, rates_of
from judgegraph.runs.shelf import Edition
from judgegraph.runs.store import Store
from judgegraph.runs.summary import Summary
from judgegraph.schema.case import Case
from judgegraph.schema.errors import StoreError
from judgegraph.schema.verdict import CaseVerdict

_log = logging.getLogger("judgegraph")


@dataclass
class _LiveRun:
    id: int
    summary: Summary
    positions: Iterator[int] = field(default_factory=count)


class Traffic:
    """Each version of a judge gets a run of its own. All calls come from one event loop."""

    def __init__(self, store: Store, limits: Limits) -> None:
        store.database.prepare_to_write()
        # Why the last verdict could not be stored, if it could not.
        self.trouble: str | None = None
        self._store = store
        self.budget = RunBudget(limits)
        self._runs: dict[tuple[str, str, Content], _LiveRun] = {}

    async def judge(
        self, edition: Edition, case: Case, content: Content
    ) -> tuple[CaseVerdict, str | None]:
        """The verdict and its id. If it cannot be stored, it has none, but is not lost."""
        job = Job(0, case, edition.name, edition.runnable)
        verdict = await self._judged(job, cache=content == "keep" and not self.trouble)
        try:
            run = self._run_for(edition, content)
            position = next(run.positions)
            id = verdict_id(run.id, position)
            verdict = verdict.model_copy(update={"case_id": case.id or id})
            mark = job.mark(verdict)._replace(position=position)
            if content == "keep":
                await self._store.add_verdict(run.id, mark, verdict, job.case_body)
            else:
                await self._store.add_verdict(
                    run.id, mark._replace(tags=()), without_text(verdict), None
                )
        except StoreError as error:
            _log.error("A verdict was not stored. %s", error)
            self.trouble = str(error)
            return verdict, None
        self.trouble = None
        run.summary.add(verdict, reused=False)
        return verdict, id

    async def try_out(self, edition: Edition, case: Case) -> CaseVerdict:
        """Within the budget, and with nothing stored."""
        return await self._judged(Job(0, case, edition.name, edition.runnable), cache=False)

    def rates(self, run: int) -> list[Rates]:
        return list(rates_of(each.summary for each in list(self._runs.values()) if each.id == run))

    def close(self) -> None:
        for run in self._runs.values():
            self._store.end_run(run.id, rates_of([run.summary]))

    async def _judged(self, job: Job, *, cache: bool) -> CaseVerdict:
        controls = Controls(cache=self._store if cache else None, budget=self.budget)
        return await job.judged({"configurable": {CONFIG_KEY: controls}})

    def _run_for(self, edition: Edition, content: Content) -> _LiveRun:
        name, version = edition.name, edition.judge.version
        if (key := (name, version, content)) not in self._runs:
            title = f"Traffic to {name} ({version[:8]})"
            id = self._store.start_run("live", title, content, [edition.judge], live=True)
            self._runs[key] = _LiveRun(id, Summary(name, version))
        return self._runs[key]
