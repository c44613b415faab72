"""One question to a model: which of these labels fits?"""

from collections.abc import Sequence
from typing import Any

from judgegraph.llm.prompt import Prompt, PromptFile, object_schema
from judgegraph.llm.reply import expect_keys, expect_label, expect_text

MAX_REASONING_CHARS = 1_000


class RubricQuestion:
    def __init__(self, template: PromptFile, labels: Sequence[str], **values: Any) -> None:
        self._template = template
        self._labels = list(labels)
        self._values = values

    def prompt(self) -> Prompt:
        schema = object_schema(
            reasoning={"type": "string", "maxLength": MAX_REASONING_CHARS},
            label={"type": "string", "enum": self._labels},
        )
        return self._template.render(schema, **self._values)

    def read(self, reply: dict[str, Any]) -> dict[str, Any]:
        expect_keys(reply, ("reasoning", "label"))
        return {
            "reasoning": expect_text(reply["reasoning"], "reasoning"),
            "label": expect_label(reply["label"], self._labels),
        }
