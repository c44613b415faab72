"""The protocol, against a real OpenAI-compatible server. These say nothing about accuracy."""

import os

import pytest

from judgegraph import Model, hallucination, rubric

URL = os.environ.get("JUDGEGRAPH_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="JUDGEGRAPH_TEST_MODEL_URL names no model server")

CASE = {
    "input": "When does the museum open, and what does it cost?",
    "output": "The museum opens at 9. Entry is free. It has 40 rooms. The café is on the roof.",
    "contexts": ["The museum opens at 10. Entry is free.", {"rooms": 40, "café": "ground floor"}],
}


@pytest.fixture
def model():
    return Model(model="local", base_url=URL, temperature=0)


def test_rubric_reaches_a_decision(model):
    verdict = rubric("The reply stays polite.", model).invoke(CASE)["verdict"]
    assert verdict.status in ("pass", "fail"), verdict.reason
    assert verdict.usage.tokens > 0


def test_hallucination_reaches_a_decision_in_one_call(model):
    verdict = hallucination(model).invoke(CASE)["verdict"]
    assert verdict.status in ("pass", "fail"), verdict.reason
    assert verdict.usage.calls == 1
    assert [claim.label != "unjudged" for claim in verdict.claims] == [True] * 4


def test_the_servers_own_overflow_is_recognised(model):
    verdict = rubric("Short.", model).invoke({"output": "many words " * 20_000})["verdict"]
    assert (verdict.error.kind, verdict.usage.calls) == ("context_overflow", 1)


def test_the_servers_own_token_limit_is_recognised():
    model = Model(model="local", base_url=URL, max_output_tokens=3, max_attempts=1)
    assert rubric("Polite.", model).invoke(CASE)["verdict"].error.kind == "truncated"
