"""Evaluator: one model on a panel, which gives a label alone or after reading other opinions."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from judgegraph.criteria.brief import Brief, Material
from judgegraph.llm.ask import ask, most_usage
from judgegraph.llm.client import Client
from judgegraph.llm.meter import metering
from judgegraph.llm.prompt import PromptFile
from judgegraph.llm.rubric_question import MAX_REASONING_CHARS, RubricQuestion
from judgegraph.nodes.outcome import Outcome, faulted
from judgegraph.nodes.rubric import labelled
from judgegraph.runtime.digest import digest
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Usage

_OPINION_CHARS = 2 * MAX_REASONING_CHARS


@dataclass(frozen=True)
class Evaluator:
    """`twin` counts the evaluators before it with the same model and prompt."""

    name: str
    client: Client
    opening: str | None
    brief: Brief
    twin: int = 0

    def describe(self) -> Any:
        return [self.name, self.client.identity, self.opening]

    async def vote(
        self,
        template: PromptFile,
        material: Material,
        round: int,
        votes: Sequence[Outcome] = (),
        own: Outcome | None = None,
    ) -> Outcome:
        """Its verdict, having read the others' `votes`. A fault is its own, and not the panel's."""
        opinions = [self._opinion(vote) for vote in votes]
        # The same for one case, so that replies can be cached, and unrelated between cases.
        random.Random(digest([material["shown"], self.name, round])).shuffle(opinions)
        question = self._question(template, material, opinions, own and self._opinion(own))
        started = time.perf_counter()
        with metering() as meter:
            try:
                # Neither twins nor rounds may get each other's cached reply.
                answer = await ask(self.client, question, sample=f"{self.twin}.{round}")
                update = labelled(self.brief, answer["label"], answer["reasoning"])
            except Fault as fault:
                update = faulted(fault)
        usage = sum(meter.entries, Usage(time=time.perf_counter() - started)).model_dump()
        details = {"model": self.client.name, "round": round}
        return {"judge": self.name, **update["outcome"], "details": details, "usage": usage}

    def most_usage(self, template: PromptFile, material: Material, opinions: int) -> Usage:
        label = max((each.label for each in self.brief.criterion.categories), key=len)
        widest = "\U0001f600" * _OPINION_CHARS  # Four bytes each.
        longest = {"stance": _stance(label, "pass") + _stance(None, "pass"), "reason": widest}
        question = self._question(template, material, [longest] * opinions, longest)
        return most_usage(self.client, question.prompt())

    def _question(
        self, template: PromptFile, material: Material, opinions: Any, own: Any
    ) -> RubricQuestion:
        values = {"opening": self.opening, "opinions": opinions, "own": own}
        return self.brief.question(template, material, **values)

    def _opinion(self, vote: Outcome) -> dict[str, str]:
        """With no name, model or weight."""
        category = self.brief.criterion.category(vote.get("label") or "")
        label = category.label if category and "by_a_judge" not in vote["details"] else None
        return {"stance": _stance(label, vote["status"]), "reason": vote["reason"][:_OPINION_CHARS]}


def _stance(label: str | None, status: str) -> str:
    if label:
        return f'chose "{label}"'
    return f"is from a separate test, which may be about something else. Its result is {status}"
