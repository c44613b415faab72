"""A judge's working state. It holds plain data only, so that any checkpointer can keep it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypedDict

from langgraph.channels import UntrackedValue

from judgegraph.schema.case import Case, ProducedBy
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Verdict

Update = dict[str, Any]
CASE_FIELDS = tuple(Case.model_fields)


class VerdictChannel(UntrackedValue[Verdict | None]):
    """Gives callers a `Verdict`, and checkpoints a dict.

    LangGraph warns when it loads a class that it does not know. As an untracked channel, this
    one also keeps the object out of the log of writes.
    """

    def checkpoint(self) -> Any:
        value = self.value
        return value.model_dump(mode="json") if isinstance(value, Verdict) else super().checkpoint()

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        if isinstance(checkpoint, dict):
            channel.update([Verdict.model_validate(checkpoint)])
        return channel


class Output(TypedDict):
    verdict: Annotated[Verdict | None, VerdictChannel]


class State(Output, total=False):
    # The case.
    id: str | None
    input: str | None
    output: str | None
    other_output: str | None
    reference: str | None
    contexts: list[str] | None
    trace: Any
    expected: dict[str, Any] | None
    produced_by: dict[str, Any] | None
    tags: list[str]
    metadata: dict[str, Any]

    usage: dict[str, Any] | None
    # The fields of the verdict. A node that sets this ends the judging.
    outcome: dict[str, Any] | None


def case_of(state: Mapping[str, Any]) -> Case:
    """The case, which was validated on its way into the graph."""
    fields: dict[str, Any] = {name: state.get(name) for name in CASE_FIELDS}
    fields["tags"], fields["metadata"] = fields["tags"] or [], fields["metadata"] or {}
    if fields["produced_by"] is not None:
        fields["produced_by"] = ProducedBy(**fields["produced_by"])
    return Case.model_construct(**fields)


def decided(passed: bool, score: float, reason: str, **fields: Any) -> Update:
    status = "pass" if passed else "fail"
    return {"outcome": {"status": status, "score": score, "reason": reason, **fields}}


def abstained(reason: str, **fields: Any) -> Update:
    return {"outcome": {"status": "abstain", "reason": reason, **fields}}


def faulted(fault: Fault, **fields: Any) -> Update:
    error = {"kind": fault.kind, "message": fault.message}
    return {"outcome": {"status": "error", "reason": fault.message, "error": error, **fields}}
