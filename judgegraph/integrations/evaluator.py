"""as_evaluator: a judge for LangSmith's `evaluate`."""

from collections.abc import Callable, Mapping
from typing import Any

from judgegraph.graphs.conversation import read_conversation
from judgegraph.graphs.inputs import by_usual_name, case_or_fault
from judgegraph.graphs.judge import Judge, require_judge
from judgegraph.schema.errors import ConfigError

Values = Mapping[str, Any] | None


def as_evaluator(
    judge: Judge, *, case: Callable[[Values, Values, Values], Any] | None = None
) -> Callable[..., dict[str, Any]]:
    """Only a pass or a fail has a `score`, so an error never moves LangSmith's averages.

    `case` makes the case from `inputs`, `outputs` and `reference_outputs`, where their keys do
    not have the usual names.
    """
    spec = require_judge(judge).spec
    judge = judge.copy({"checkpointer": False})  # LangSmith gives no thread, and waits for nobody.

    def evaluator(
        inputs: Values = None, outputs: Values = None, reference_outputs: Values = None
    ) -> dict[str, Any]:
        def read() -> Any:
            if case:
                return case(inputs, outputs, reference_outputs)
            return _case(spec.reads, inputs or {}, outputs or {}, reference_outputs or {})

        verdict = judge.invoke(case_or_fault(read, spec))["verdict"]
        return {
            "key": spec.name,
            "score": verdict.score,
            "comment": f"{verdict.status}: {verdict.reason}",
            "metadata": verdict.model_dump(mode="json"),
        }

    evaluator.__name__ = spec.name
    return evaluator


def _case(
    reads: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any], expected: Mapping[str, Any]
) -> dict[str, Any]:
    answered = read_conversation(outputs.get("messages"))
    results = {} if "trace" in reads else answered
    contexts = (by_usual_name(values, "contexts") for values in (outputs, results, inputs))
    fields = {"contexts": next((each for each in contexts if each is not None), None)}
    for field, values, called, names in (
        ("input", inputs, "inputs", ["input"]),
        ("output", outputs, "outputs", ["output"]),
        ("reference", expected, "reference_outputs", ["reference", "output"]),
    ):
        if field in reads:
            fields[field] = _text_in(values, called, names)
    return fields | {"trace": answered.get("trace"), "expected": _expected_in(expected)}


def _expected_in(reference_outputs: Mapping[str, Any]) -> Any:
    calls = by_usual_name(reference_outputs, "expected.tool_calls")
    return reference_outputs.get("expected") if calls is None else {"tool_calls": calls}


def _text_in(values: Mapping[str, Any], called: str, fields: list[str]) -> Any:
    """The value with a usual name, or else the only one."""
    for source in (values, read_conversation(values.get("messages"))):
        for field in fields:
            if (found := by_usual_name(source, field)) is not None:
                return found
    others = {
        key: value
        for key, value in values.items()
        if key != "messages" and value is not None and by_usual_name({key: 1}, "contexts") is None
    }
    if len(others) > 1 and called == "outputs":
        raise ConfigError(f"Which of {list(others)} is the output? Pass case= to as_evaluator.")
    return next(iter(others.values())) if len(others) == 1 else others or None
