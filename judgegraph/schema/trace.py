"""Trace: one observation of one whole run of an agent or a workflow."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from judgegraph.schema.errors import ConfigError
from judgegraph.schema.plain import PlainCopier
from judgegraph.schema.producer import ProducedBy

Outcome = Literal["success", "failure", "unfinished", "interrupted", "timeout", "error"]
# An application that ends so fails its case, and no judge is asked.
CRASHES = ("error", "timeout")


class _Observed(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Message(_Observed):
    """Text that no recorded model call wrote."""

    type: Literal["message"]
    role: Literal["system", "user", "assistant", "reasoning"]
    text: str


class ModelStep(_Observed):
    """One call to a model. What was not recorded is None."""

    type: Literal["model_call"]
    text: str = ""
    agent: str | None = None
    model: str | None = None
    tokens: int | None = Field(default=None, ge=0)
    input_tokens: int | None = None
    output_tokens: int | None = None
    time: float | None = None
    error: str | None = None


class ToolStep(_Observed):
    """One call to a tool. Calls that a model asked for together have the same `turn`.

    `args` is text if it was not a valid JSON object. `success` is None if no result came.
    """

    type: Literal["tool_call"]
    name: str
    args: dict[str, JsonValue] | str = Field(default_factory=dict)
    result: str | None = None
    success: bool | None = None
    turn: int
    # The result is what a model wrote inside the tool, as when the tool is another agent.
    is_a_models_text: bool = False
    agent: str | None = None
    time: float | None = None


class Handoff(_Observed):
    type: Literal["handoff"]
    source: str
    to: str


class Retry(_Observed):
    """A model, tool or node was tried again after this `error`."""

    type: Literal["retry"]
    name: str
    error: str | None = None


class Approval(_Observed):
    """The run waited for a person. `decision` is None if none came."""

    type: Literal["approval"]
    request: JsonValue = None
    decision: JsonValue = None


Step = Message | ModelStep | ToolStep | Handoff | Retry | Approval


class Trace(_Observed):
    """What happened in a run, in order. `outcome` and `time` are None if they are not known."""

    steps: tuple[Annotated[Step, Field(discriminator="type")], ...]
    outcome: Outcome | None = None
    error: str | None = None
    time: float | None = Field(default=None, ge=0)
    target: ProducedBy | None = None

    @staticmethod
    def read(run: Any) -> "Trace":
        """From LangChain, OpenAI or Anthropic messages, Responses items or an evaldeck trace."""
        from judgegraph.schema.formats.detect import read_trace

        try:
            return read_trace(run, PlainCopier())
        except ValueError as error:
            raise ConfigError(str(error)) from None

    @property
    def model_calls(self) -> tuple[ModelStep, ...]:
        return tuple(step for step in self.steps if isinstance(step, ModelStep))

    @property
    def tool_calls(self) -> tuple[ToolStep, ...]:
        return tuple(step for step in self.steps if isinstance(step, ToolStep))

    @property
    def handoffs(self) -> tuple[Handoff, ...]:
        return tuple(step for step in self.steps if isinstance(step, Handoff))

    @property
    def retries(self) -> tuple[Retry, ...]:
        return tuple(step for step in self.steps if isinstance(step, Retry))

    @property
    def approvals(self) -> tuple[Approval, ...]:
        return tuple(step for step in self.steps if isinstance(step, Approval))

    @property
    def tokens(self) -> int | None:
        """None unless every model call that ended well reported its own."""
        counts = [call.tokens for call in self.model_calls if call.tokens or not call.error]
        return None if not counts or None in counts else sum(filter(None, counts))

    @property
    def output(self) -> str | None:
        """The last assistant text."""
        answer = last_answer(self)
        return None if answer is None else answer[1]

    @property
    def input(self) -> str | None:
        """The user's last message before that text."""
        answer = last_answer(self)
        earlier = self.steps[: answer[0] if answer else None]
        return next((s.text for s in reversed(earlier) if isinstance(s, Message) and asks(s)), None)


def asks(step: Step) -> bool:
    return isinstance(step, Message) and step.role == "user"


def last_answer(trace: Trace) -> tuple[int, str] | None:
    """The place and the text of the last thing that the assistant said."""
    for place, step in reversed(list(enumerate(trace.steps))):
        if isinstance(step, ModelStep) and step.text.strip():
            return place, step.text
        if isinstance(step, Message) and step.role == "assistant":
            return place, step.text
    return None


def exchanges_of(trace: Trace) -> list[Trace]:
    """A trace for each message of the user's, with all that followed it."""
    starts = [place for place, step in enumerate(trace.steps) if asks(step)][1:]
    if not starts:
        return [trace]
    spans = zip([0, *starts], [*starts, None], strict=True)
    *earlier, last = (trace.steps[start:end] for start, end in spans)
    exchanges = [Trace(steps=steps, outcome=outcome_of(steps)) for steps in earlier]
    return [*exchanges, Trace(steps=last, outcome=trace.outcome, error=trace.error)]


def outcome_of(steps: tuple[Step, ...]) -> Outcome | None:
    """As far as the last step shows it. The user's last word may be a question or a farewell."""
    last = steps[-1] if steps else None
    if isinstance(last, ModelStep):
        return "success" if last.text.strip() and not last.error else "unfinished"
    if isinstance(last, Message):
        return "success" if last.role == "assistant" else None
    if isinstance(last, Approval) and last.decision is None:
        return "interrupted"
    is_only_calls = all(isinstance(step, ToolStep | Retry) for step in steps)
    return None if is_only_calls else "unfinished"
