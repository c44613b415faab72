"""The nodes of a rubric: choose what the model sees, then ask it and score its label."""

from dataclasses import dataclass
from typing import Any

from judgegraph.llm.ask import ask, most_usage
from judgegraph.llm.client import Client
from judgegraph.llm.prompt import PromptFile
from judgegraph.llm.rubric_question import RubricQuestion
from judgegraph.nodes.outcome import Update, abstained, decided
from judgegraph.nodes.showing import Showing, with_cut
from judgegraph.nodes.state import CoreState, case_of
from judgegraph.runtime.digest import source_digest
from judgegraph.schema.case import Case
from judgegraph.schema.criterion import Criterion
from judgegraph.schema.verdict import Usage


class RubricState(CoreState, total=False):
    shown: dict[str, Any]
    cut: str


@dataclass(frozen=True)
class RubricNodes:
    criterion: Criterion
    showing: Showing
    client: Client
    template: PromptFile
    # Whether an empty output fails even where there is no reference.
    empty_fails: bool = False

    def describe(self) -> Any:
        wording = [self.criterion.model_dump(), self.showing.describe(), self.template.source]
        logic = source_digest(RubricNodes, RubricQuestion)
        return [wording, self.client.identity, self.empty_fails, logic]

    async def plan(self, state: RubricState) -> Update:
        return self.plan_for(case_of(state))

    async def reason(self, state: RubricState) -> Update:
        answer = await ask(self.client, self._question(state["shown"]))
        category = self.criterion.category(answer["label"])
        update = decided(
            self.criterion.passes(category),
            answer["reasoning"] or category.definition,
            score=category.score,
            label=category.label,
            details={"model": self.client.name, "shown": list(state["shown"])},
        )
        return {"outcome": with_cut(update["outcome"], state.get("cut"))}

    def most_usage(self, case: Case) -> Usage:
        shown = self.plan_for(case).get("shown")
        return most_usage(self.client, self._question(shown).prompt()) if shown else Usage()

    def plan_for(self, case: Case) -> Update:
        shown, cut = self.showing.of(case)
        may_be_empty = "reference" not in shown and not self.empty_fails
        if (case.output or "").strip() or (may_be_empty and "trace" in shown):
            return {"shown": {**shown, "output": case.output}, **({"cut": cut} if cut else {})}
        if may_be_empty:
            return abstained("The output is empty, so there is nothing to judge.")
        worst = min(self.criterion.categories, key=lambda category: category.score)
        reason = "The output is empty, where an answer is expected."
        return decided(False, reason, score=worst.score, label=worst.label)

    def _question(self, shown: dict[str, Any]) -> RubricQuestion:
        return RubricQuestion(self.template, self.criterion, shown)
