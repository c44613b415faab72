"""Scale: what a judge asks, and the labels that a person can answer with."""

from pydantic import BaseModel

from judgegraph.graphs.spec import Spec
from judgegraph.schema.criterion import UNSURE
from judgegraph.schema.errors import ConfigError, unknown


class Choice(BaseModel):
    label: str
    definition: str
    passes: bool | None


_PASS_OR_FAIL = (
    Choice(label="pass", definition="The output should pass this judge.", passes=True),
    Choice(label="fail", definition="The output should fail this judge.", passes=False),
)
_UNSURE = Choice(label=UNSURE, definition="It cannot be decided from this.", passes=None)
_TIED = Choice(label=UNSURE, definition="A tie, or it cannot be decided from this.", passes=None)


class Scale(BaseModel):
    type: str | None = None
    criterion: str | None = None
    categories: tuple[Choice, ...] = _PASS_OR_FAIL

    @property
    def choices(self) -> list[Choice]:
        return [*self.categories, _TIED if self.type == "pairwise" else _UNSURE]

    def choice(self, label: str) -> Choice:
        """`pass` and `fail` go for any judge."""
        by_label = {each.label.casefold(): each for each in (*_PASS_OR_FAIL, *self.choices[::-1])}
        if (found := by_label.get(label.strip().casefold())) is None:
            raise ConfigError(unknown("label", label[:100], [each.label for each in self.choices]))
        return found


def scale_of(spec: Spec) -> Scale:
    if spec.brief is None:
        return Scale(type=spec.type, criterion=spec.standard)
    criterion = spec.brief.criterion
    categories = tuple(
        Choice(label=each.label, definition=each.definition, passes=criterion.passes(each))
        for each in criterion.categories
    )
    return Scale(type=spec.type, criterion=criterion.criterion, categories=categories)
