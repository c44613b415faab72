"""Job: one case for one judge."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig

from judgegraph.graphs.judge import Judge
from judgegraph.nodes.outcome import Update, faulted
from judgegraph.runs.marks import Mark
from judgegraph.runtime.digest import digest
from judgegraph.runtime.redact import describe_error
from judgegraph.schema.case import Case
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import CaseVerdict


@dataclass(frozen=True)
class Job:
    """`position` orders the jobs by case, and then by judge."""

    position: int
    case: Case
    name: str
    judge: Judge
    repeat: int | None = None
    # The case as it was given to a target, if there is one.
    given: Case | None = None

    def place(self) -> dict[str, Any]:
        """The fields that set a verdict in a run. A dataset gives every case an id."""
        return {"judge": self.name, "case_id": self.case.id or "", "repeat": self.repeat}

    async def judged(self, config: RunnableConfig) -> CaseVerdict:
        try:
            verdict = None
            # Cheaper than `ainvoke`, which also reads the whole output after every node.
            async for update in self.judge.astream(self.case, config, stream_mode="updates"):
                verdict = update.get("verdict", {}).get("verdict")
        except Exception as error:
            return self.unjudged(faulted(Fault("exception", describe_error(error))))
        if verdict is None:
            paused = Fault("interrupted", "The judge paused for a person's input.")
            return self.unjudged(faulted(paused))
        return CaseVerdict(**{**dict(verdict), **self.place()})

    def unjudged(self, update: Update) -> CaseVerdict:
        return CaseVerdict(version=self.judge.version, **self.place(), **update["outcome"])

    def mark(self, verdict: CaseVerdict, truth: bool | None = None) -> Mark:
        cost = None if verdict.usage.unmetered_calls else verdict.usage.cost
        return Mark(
            self.position,
            self.name,
            verdict.version,
            verdict.case_id,
            self.case_hash,
            self._task_hash(),
            self.repeat,
            verdict.status,
            verdict.score,
            cost,
            truth,
            tuple(dict.fromkeys(self.case.tags)),
        )

    def _task_hash(self) -> str:
        """Without an input, the contexts say what the case is about."""
        case = self.given or self.case
        script = case.trace.model_dump_json() if self.given and case.trace else None
        task = [case.input or case.contexts, case.reference, case.expected, script]
        return digest(task)[:16]

    @cached_property
    def case_body(self) -> str:
        return body_of(self.case)

    @cached_property
    def case_hash(self) -> str:
        return hash_of(self.case_body)


def body_of(case: Case) -> str:
    return case.model_dump_json(exclude_defaults=True)


def hash_of(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()
