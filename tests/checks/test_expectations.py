import pytest

from judgegraph import ConfigError, evaluate, expectations
from judgegraph.testing import ScriptedModel, labelled

KEYS = {
    "output_equals": ("Paid 12.", "Paid"),
    "output_contains": (["PAID", 12], "refund"),
    "output_not_contains": (["sorry"], ["paid"]),
    "output_matches": (r"\d+\.$", r"^\d"),
    "tools_called": (["pay"], ["mail"]),
    "tools_not_called": (["mail"], ["pay"]),
    "tool_call_order": (["find", "pay"], ["pay", "find"]),
    "tool_calls": (["find", "pay"], []),
    "min_steps": (5, 6),
    "max_steps": (5, 4),
    "max_tool_calls": (2, 0),
    "max_llm_calls": (3, 2),
    "task_completed": (True, False),
}


@pytest.fixture
def judged(run_of):
    def judge(expected, **options):
        case = {"trace": run_of(("find", {}), ("pay", {}), answer="Paid 12."), "expected": expected}
        return expectations(**options).invoke(case)["verdict"]

    return judge


@pytest.mark.parametrize("key", KEYS)
def test_each_key_can_fail_the_case_alone(judged, key):
    good = {name: values[0] for name, values in KEYS.items()}
    assert judged(good).status == "pass"
    verdict = judged(good | {key: KEYS[key][1]})
    assert [child.judge for child in verdict.children if not child] == [key]
    assert (verdict.status, len(verdict.children)) == ("fail", len(KEYS))


@pytest.mark.parametrize(
    "expected", [None, {}, {"tools_called": [], "max_steps": None}, {"turns": [None]}]
)
def test_it_abstains_if_nothing_is_asked(judged, expected):
    assert judged(expected).status == "abstain"


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"output_contain": ["a"]}, "Did you mean 'output_contains'"),
        ({"turns": [{"max_step": 1}]}, "Did you mean 'max_steps'"),
        ({"output_matches": "("}, "not a valid regular expression"),
        (
            {"graders": [{"type": "code", "module": "os", "function": "getcwd"}]},
            "may not name code",
        ),
        ({"graders": [{"type": "contain"}]}, "Did you mean 'contains'"),
        ({"graders": [{"type": "contains"}]}, "nothing to look for"),
        ({"graders": [{"type": "regex", "params": {"flags": 2}}]}, "flags"),
        ({"graders": [{"type": "llm", "model": "m1"}]}, "--model m1"),
    ],
)
def test_a_mistake_is_an_error_and_stops_a_run_before_it_starts(judged, run_of, expected, message):
    verdict = judged(expected)
    assert (verdict.status, message in verdict.reason) == ("error", True), verdict.reason
    with pytest.raises(ConfigError, match=message):
        evaluate([{"trace": run_of(), "expected": expected}], expectations())


def test_a_key_about_the_run_needs_a_trace():
    verdict = expectations().invoke({"output": "x", "expected": {"tools_not_called": ["a"]}})[
        "verdict"
    ]
    assert "needs the case's trace" in verdict.error.message


def test_a_figure_that_was_not_recorded_keeps_the_case_from_passing(judged):
    assert judged({"max_tokens": 9, "max_steps": 9}).status == "abstain"


def test_the_options_of_trajectory_can_be_set(judged):
    assert judged({"tool_calls": ["pay"]}, trajectory={"mode": "superset"}).status == "pass"


def test_each_turn_is_judged_by_its_own_part_of_the_run(run_of):
    trace = run_of(("find", {}), answer="Found.") + run_of(("pay", {}), answer="Paid.")
    turns = [
        {"output_equals": "Found.", "tool_calls": ["find"]},
        {"tools_called": "find"},
        {"max_steps": 9},
    ]
    verdict = expectations().invoke({"trace": trace, "expected": {"turns": turns}})["verdict"]
    assert {child.judge: child.status for child in verdict.children} == {
        "turn 1: tool_calls": "pass",
        "turn 1: output_equals": "pass",
        "turn 2: tools_called": "fail",
        "turn 3: max_steps": "fail",
    }


def test_graders_run_as_our_checks(judged):
    graders = [
        {"type": "contains", "params": {"values": ["paid"], "case_sensitive": True}},
        {"type": "Tool_Called", "params": {"required": ["pay"]}},
        {"type": "task_completed"},
    ]
    assert [child.status for child in judged({"graders": graders}).children] == [
        "fail",
        "pass",
        "pass",
    ]


def test_an_llm_grader_keeps_the_judged_text_out_of_its_instructions(judged):
    model = ScriptedModel(labelled("fair"))
    grader = {"type": "llm", "prompt": "Is {output} right, given {trace}?", "threshold": 0.7}
    verdict = judged({"graders": [grader]}, model=model)
    system, user = (message["content"] for message in model.requests[0].body["messages"])
    assert (verdict.status, verdict.score, verdict.usage.calls) == ("fail", 0.5, 1)
    assert ("Paid 12." in system, "Paid 12." in user, '"name": "pay"' in user) == (
        False,
        True,
        True,
    )


def test_a_broken_grader_is_an_error_beside_checks_that_passed(judged):
    expected = {"max_steps": 9, "graders": [{"type": "llm"}]}
    assert judged(expected, model=ScriptedModel("PASS")).error.kind == "invalid_reply"
