import datetime
import json

import numpy
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage

from judgegraph import Case, ConfigError, Verdict


def test_values_become_text_as_users_would_expect():
    case = Case(
        id=7,
        input=42,
        output=AIMessage("Café"),
        contexts=[Document("One."), {"city": "Zürich"}],
        reference={"total": 3},
    )
    assert (case.id, case.input, case.output) == ("7", "42", "Café")
    assert case.contexts == ["One.", '{"city": "Zürich"}']
    assert case.reference == '{"total": 3}'


def test_one_text_is_one_context():
    assert Case(contexts="Opens at 6").contexts == ["Opens at 6"]


def test_metadata_becomes_plain_json():
    metadata = {"day": datetime.date(2024, 1, 2), "n": numpy.int64(3), "gap": float("nan")}
    stored = json.loads(Case(metadata=metadata).model_dump_json())["metadata"]
    assert stored == {"day": "2024-01-02", "n": 3, "gap": None}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ouput": "x"}, "Did you mean 'output'"),
        ({"outputs": "x"}, "Did you mean 'output'"),
        ({"answer": "x"}, "Did you mean 'output'"),
        ({"label": "x"}, "Other data goes in 'metadata'"),
        ({"output": object()}, "output: expected text or JSON data"),
        ({"output": "cut \ud83d"}, "half of a character"),
        ({"output": "x" * 3_000_000, "input": "x" * 3_000_000}, "limit of 5,000,000"),
        ({"metadata": {"deep": nested(5_000)}}, "limit of 100 levels"),
        ({"produced_by": {"modle": "m"}}, "Did you mean 'model'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_case_names_its_cause(fields, message):
    with pytest.raises(ConfigError, match=message):
        Case(**fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "pass"},
        {"status": "abstain", "score": 0.5},
        {"status": "error"},
        {"status": "pass", "score": 1, "error": {"kind": "k", "message": "m"}},
        {"status": "fail", "score": float("nan")},
    ],
)
def test_a_verdict_cannot_contradict_its_status(fields):
    with pytest.raises(ValueError, match="Verdict"):
        Verdict(judge="j", version="v", **fields)


def test_only_a_pass_is_true():
    assert Verdict(judge="j", version="v", status="pass", score=1)
    assert not Verdict(judge="j", version="v", status="fail", score=0)
    assert not Verdict(judge="j", version="v", status="abstain")
