import re

import pytest

from judgegraph import ConfigError, Model, evaluate, pairwise, panel
from judgegraph.testing import Reply, ScriptedModel, labelled

CASE = {"input": "Say hello.", "output": "Ours.", "other_output": "Theirs."}


def answering(ours_first, ours_second):
    def reply(request):
        label = ours_first if re.search(r"<output-A-\w+>\nOurs", request.text) else ours_second
        return Reply(status=500) if label == "error" else labelled(label)

    return Model(model=ScriptedModel(reply), max_attempts=1)


@pytest.mark.parametrize(
    ("answers", "status", "label"),
    [
        ("A B", "pass", "win"),
        ("B A", "fail", "loss"),
        ("tie tie", "abstain", "tie"),
        ("A A", "abstain", "inconsistent"),
        ("B B", "abstain", "inconsistent"),
        ("A tie", "abstain", "inconsistent"),
        ("tie A", "abstain", "inconsistent"),
        ("A error", "error", None),
        ("error A", "error", None),
    ],
)
def test_only_a_choice_that_holds_in_both_orders_decides(answers, status, label):
    verdict = pairwise(model=answering(*answers.split())).invoke(CASE)["verdict"]
    assert (verdict.status, verdict.label, verdict.usage.calls) == (status, label, 2)
    assert [child.judge for child in verdict.children] == ["output_first", "output_second"]


def test_nothing_tells_the_model_which_output_is_ours(run_of):
    model = answering("A", "B")
    pairwise("helpfulness", model).invoke(CASE | {"trace": run_of(("look", {}), answer="Ours.")})
    first, second = (re.sub(r"-\w{8}>|Ours|Theirs", "", each.text) for each in model.model.requests)
    assert first == second
    assert "closer to what they want" in first
    assert "look" not in first.split("<input")[-1]


def test_equal_outputs_tie_with_no_call():
    verdict = pairwise(model=answering("A", "B")).invoke(CASE | {"other_output": "Ours. "})[
        "verdict"
    ]
    assert (verdict.label, verdict.usage.calls) == ("tie", 0)


def test_the_summary_gives_win_rate_and_flip_rate():
    def reply(request):
        first = re.search(r"<output-A-\w+>\n(.*)", request.text)[1]
        kind = re.search(r"<input-\w{8}>\n(\w+)", request.text)[1]
        is_first = first == "Ours."
        return labelled(
            {"win": "BA"[is_first], "loss": "AB"[is_first], "flip": "A"}.get(kind, "tie")
        )

    cases = [CASE | {"input": kind} for kind in "win win win loss flip tie".split()]
    judge = pairwise(model=ScriptedModel(reply))
    report = evaluate(cases, [judge, panel([judge])])
    summary = report.summaries["pairwise"]
    assert (summary.win_rate, summary.flip_rate, summary.ties) == (0.75, 1 / 6, 1)
    assert report.summaries["panel"].members["pairwise"].flip_rate == 1 / 6
    assert "Win rate 75.0% (3 won, 1 lost, 1 tied). Flip rate 16.7%" in str(report)


def test_a_dataset_without_the_other_output_is_a_setup_error():
    with pytest.raises(ConfigError, match="No column holds the other_output"):
        evaluate([{"output": "Ours."}], pairwise(model=answering("A", "B")))
