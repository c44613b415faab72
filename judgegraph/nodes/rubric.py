"""The nodes of a rubric: choose what the model sees, then ask it and score its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from judgegraph.llm.ask import ask, most_usage
from judgegraph.llm.client import Client
from judgegraph.llm.prompt import PromptFile
from judgegraph.llm.rubric_question import RubricQuestion
from judgegraph.nodes.state import State, Update, abstained, case_of, decided
from judgegraph.schema.case import Case
from judgegraph.schema.criterion import Criterion
from judgegraph.schema.verdict import Usage


class RubricState(State, total=False):
    shown: dict[str, Any]


@dataclass(frozen=True)
class RubricNodes:
    criterion: Criterion
    show: Sequence[str]
    client: Client
    template: PromptFile

    def plan(self, state: RubricState) -> Update:
        return self._plan(case_of(state))

    async def reason(self, state: RubricState) -> Update:
        answer = await ask(self.client, self._question(state["shown"]))
        category = self.criterion.category(answer["label"])
        return decided(
            self.criterion.passes(category),
            category.score,
            answer["reasoning"] or category.definition,
            label=category.label,
            details={"model": self.client.name, "shown": list(state["shown"])},
        )

    def most_usage(self, case: Case) -> Usage:
        shown = self._plan(case).get("shown")
        return most_usage(self.client, self._question(shown).prompt()) if shown else Usage()

    def _plan(self, case: Case) -> Update:
        values = {path: case.lookup(path) for path in self.show}
        shown = {path: value for path, value in values.items() if not _is_blank(value)}
        if not _is_blank(case.output):
            return {"shown": {**shown, "output": case.output}}
        if "reference" not in shown:
            return abstained("The output is empty, so there is nothing to judge.")
        worst = min(self.criterion.categories, key=lambda category: category.score)
        reason = "The output is empty, and the reference gives an answer."
        return decided(False, worst.score, reason, label=worst.label)

    def _question(self, shown: dict[str, Any]) -> RubricQuestion:
        return RubricQuestion(self.template, self.criterion, shown)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
