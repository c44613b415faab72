"""Draft: a panel as a request or a web form may define it."""

from typing import Any

from pydantic import Field, field_validator

from judgegraph.criteria.reading import in_words, template, template_names
from judgegraph.graphs.seats import Weight
from judgegraph.runs.content import Content
from judgegraph.runs.suite_judges import Entry
from judgegraph.schema.criterion import Criterion, Wording
from judgegraph.schema.settings import Settings


class Seat(Settings):
    model: Wording = Field(default="default", description="A key of the suite's `models`.")
    prompt: Wording | None = Field(default=None, description="Its opening prompt.")


class Draft(Settings):
    """A panel. It can name the suite's models and judges, and never a URL, key, path or import."""

    criterion: Criterion = Field(description="Words, a template's name, or a template's keys.")
    evaluators: list[Seat] = Field(min_length=1, description="Each a model, with a prompt or not.")
    judges: list[str] = Field(default=[], description="Judges of the suite that vote too.")
    weights: list[Weight] | None = Field(default=None, description="One for each member.")
    max_iterations: int = Field(default=2, ge=0, le=100, description="Rounds of discussion.")
    meta_judge: Seat | None = Field(default=None, description="The model with the last word.")
    always_ask_meta_judge: bool = Field(default=False, description="Even when all agree.")
    content: Content = Field(default="omit", description="`keep` stores its traffic's text.")

    @field_validator("criterion", mode="before")
    @classmethod
    def _text_is_no_path(cls, given: Any) -> Any:
        return in_words(given) if isinstance(given, str) else given

    @field_validator("evaluators", "meta_judge", mode="before")
    @classmethod
    def _text_is_a_model(cls, given: Any) -> Any:
        if isinstance(given, list):
            return [cls._text_is_a_model(each) if isinstance(each, str) else each for each in given]
        return {"model": given} if isinstance(given, str) else given

    def entry(self) -> Entry:
        """As it stands in a suite."""
        entry = self.model_dump(mode="json", exclude_defaults=True, exclude={"content"})
        for seat in (*entry["evaluators"], entry.get("meta_judge", {})):
            seat.setdefault("model", "default")
        name = self.criterion.name
        if name in template_names() and self.criterion.model_dump() == template(name).model_dump():
            entry["criterion"] = name
        return {"type": "panel", **entry}
