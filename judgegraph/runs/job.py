"""Job: one case for one judge."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig

from judgegraph.graphs.judge import Judge
from judgegraph.nodes.outcome import Update, faulted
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
