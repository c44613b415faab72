"""The one renderer of the prompts in `prompts/`."""

import hashlib
import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

# What a chat template adds around two messages, with room to spare.
_FRAMING_TOKENS = 64


@dataclass(frozen=True)
class Prompt:
    task: str
    system: str
    user: str
    schema: dict[str, Any]

    def response_format(self) -> dict[str, Any]:
        json_schema = {"name": self.task, "strict": True, "schema": self.schema}
        return {"type": "json_schema", "json_schema": json_schema}

    def system_with_schema(self) -> str:
        """For a server that takes no `response_format`."""
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"{self.system}\n\nYour reply must be valid under this JSON Schema:\n{schema}"

    def max_tokens(self) -> int:
        """An upper bound that needs no tokenizer: no token is shorter than a byte."""
        return len(self.system_with_schema().encode()) + len(self.user.encode()) + _FRAMING_TOKENS


class PromptFile:
    """A Jinja file with a `system` block for instructions and a `user` block for judged text."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.source = (files("judgegraph.llm") / "prompts" / f"{task}.j2").read_text("utf-8")
        environment = Environment(undefined=StrictUndefined, trim_blocks=True)
        environment.filters["fence"] = fence
        self._template = environment.from_string(self.source)

    def render(self, schema: dict[str, Any], **values: Any) -> Prompt:
        context = self._template.new_context(values, shared=True)
        system, user = (
            "".join(self._template.blocks[block](context)).strip() for block in ("system", "user")
        )
        return Prompt(self.task, system, user, schema)


def fence(text: str, name: str) -> str:
    """`text` between tags that it cannot close, because they are named after its own hash."""
    hashed = hashlib.sha256(text.encode())
    while (code := hashed.hexdigest()[:8]) in text:
        hashed.update(b"again")
    return f"<{name}-{code}>\n{text}\n</{name}-{code}>"


def object_schema(**properties: Any) -> dict[str, Any]:
    """An object as strict servers want it: every key required, and no others allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
