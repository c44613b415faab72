"""What a rubric asks: a criterion, and the categories that an output can fall in."""

from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from judgegraph.schema.settings import Settings

Wording = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Example(Settings):
    """An output that belongs in a category."""

    output: str
    input: str | None = None
    reference: str | None = None
    reason: str | None = None


class Category(Settings):
    """A label that the model can choose, and the score that code gives it."""

    label: Wording
    definition: Wording
    score: float = Field(ge=0, le=1)
    examples: list[Example] = Field(default_factory=list)

    @field_validator("examples", mode="before")
    @classmethod
    def _text_is_an_output(cls, examples: Any) -> Any:
        if not isinstance(examples, list | tuple):
            return examples
        return [{"output": item} if isinstance(item, str) else item for item in examples]


PASS_OR_FAIL = (
    Category(label="pass", definition="The output meets the criterion in full.", score=1),
    Category(label="fail", definition="The output misses all or part of the criterion.", score=0),
)


class Criterion(Settings):
    criterion: Wording
    categories: tuple[Category, ...]
    threshold: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        labels = [category.label.casefold() for category in self.categories]
        if len(set(labels)) < len(labels):
            raise ValueError(f"Each category needs a label of its own, found {labels}.")
        if len({self.passes(category) for category in self.categories}) < 2:
            raise ValueError(
                f"Expected a category with a score below the threshold of {self.threshold:g} and "
                "one at or above it. Otherwise every output gets the same status."
            )
        return self

    def passes(self, category: Category) -> bool:
        return category.score >= self.threshold

    def category(self, label: str) -> Category:
        return next(category for category in self.categories if category.label == label)
