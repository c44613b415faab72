"""Grader: one of evaldeck's, in the terms of our checks."""

import re
from typing import Any

from pydantic import Field, field_validator, model_validator

from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.settings import Settings

# For each type: the key of `expected` that asks for the same, and the param that holds its value.
_TYPES = {
    "contains": ("output_contains", "values"),
    "not_contains": ("output_not_contains", "values"),
    "equals": ("output_equals", "expected"),
    "regex": ("output_matches", "pattern"),
    "tool_called": ("tools_called", "required"),
    "tool_not_called": ("tools_not_called", "forbidden"),
    "tool_order": ("tool_call_order", "expected_order"),
    "max_steps": ("max_steps", "max_steps"),
    "max_tool_calls": ("max_tool_calls", "max_tool_calls"),
    "max_llm_calls": ("max_llm_calls", "max_llm_calls"),
    "task_completed": ("task_completed", "require_success"),
}
_OTHER_PARAMS = {
    "contains": ("case_sensitive", "field"),
    "not_contains": ("case_sensitive", "field"),
    "equals": ("normalize_whitespace", "field"),
    "regex": ("field",),
    "llm": ("task",),
}
_SLOT = re.compile(r"\{(input|output|trace|task)\}")
_DEFAULT_TASK = "The output does correctly what the input asks for."
_ABOUT_THE_REPLY = "Whatever form of answer this asks for, give one of the labels below instead."


class Grader(Settings):
    type: str
    params: dict[str, Any] = Field(default_factory=dict)
    prompt: str | None = None
    model: str | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)
    module: str | None = None
    function: str | None = None

    @field_validator("type")
    @classmethod
    def _in_lower_case(cls, name: str) -> str:
        return name.strip().lower()

    @model_validator(mode="after")
    def _is_one_that_we_have(self) -> "Grader":
        if self.module or self.function:
            raise ConfigError(
                f"The {self.type} grader {self.module}:{self.function} cannot run, since a dataset "
                "may not name code. Put @check above the function, and add it to the suite."
            )
        if self.type not in (*_TYPES, "llm"):
            raise ConfigError(unknown("type of grader", self.type, (*_TYPES, "llm")))
        known = (*_TYPES.get(self.type, ())[1:], *_OTHER_PARAMS.get(self.type, ()))
        for name in self.params:
            if name not in known:
                raise ConfigError(f"{self.type}: {unknown('param', name, known)}")
        if self.params.get("field", "output") != "output":
            raise ConfigError(f"{self.type}: The param 'field' can only be 'output'.")
        for slot in ("{test_case_name}", "{expected}"):
            if slot in (self.prompt or ""):
                raise ConfigError(f"llm: The slot {slot} is not supported. Write its text out.")
        return self

    def as_a_key(self) -> tuple[str, Any, dict[str, Any]]:
        """The key of `expected`, its value if the params give one, and options for its check."""
        key, param = _TYPES[self.type]
        options = {}
        if "case_sensitive" in self.params:
            options["ignore_case"] = not self.params["case_sensitive"]
        if "normalize_whitespace" in self.params:
            options["ignore_whitespace"] = self.params["normalize_whitespace"]
        return key, self.params.get(param), options

    def criterion(self) -> str:
        """The slots point to the material, so that judged text never joins the instructions."""
        task = str(self.params.get("task") or _DEFAULT_TASK)
        wording = _SLOT.sub(
            lambda slot: task if slot[1] == "task" else f"(see the {slot[1]} in the material)",
            self.prompt or task,
        )
        return f"{wording.strip()}\n\n{_ABOUT_THE_REPLY}"

    def shows(self) -> list[str]:
        """The fields of a case that its model sees, beside the output."""
        trace = ["trace"] if "{trace}" in (self.prompt or "") else []
        return ["input", "reference", *trace]
