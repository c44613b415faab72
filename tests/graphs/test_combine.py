import itertools
import json
from pathlib import Path

import pytest

from judgegraph import ConfigError, all_of, any_of, check, contains, equals, evaluate, rubric
from judgegraph.testing import Reply, ScriptedModel, labelled

RETURNS = {"pass": True, "fail": False, "abstain": (None, "Nothing."), "error": "junk"}
JUDGES = {
    status: check(lambda case, value=value: value, name=status) for status, value in RETURNS.items()
}


@pytest.mark.parametrize(
    ("combine", "first_wins"),
    [
        (all_of, ["fail", "error", "abstain", "pass"]),
        (any_of, ["pass", "error", "abstain", "fail"]),
    ],
)
def test_a_member_that_is_undecided_decides_unless_it_could_change_nothing(combine, first_wins):
    for votes in itertools.product(RETURNS, repeat=2):
        verdict = combine(*(JUDGES[vote] for vote in votes)).invoke({"output": "x"})["verdict"]
        assert verdict.status == min(votes, key=first_wins.index)
        assert tuple(child.status for child in verdict.children) == votes
        assert ("could not be judged" in verdict.reason) == ("error" in votes)


def test_members_keep_their_order_and_names_and_their_usage_adds_up():
    polite = rubric("Polite.", ScriptedModel(labelled("pass")))
    members = {f"m{number}": contains("x") for number in range(11)} | {
        "inner": any_of(polite, polite)
    }
    verdict = all_of(members).invoke({"output": "x"})["verdict"]
    assert [child.judge for child in verdict.children] == list(members)
    assert (verdict.status, verdict.usage.calls) == ("pass", 2)


def test_a_run_counts_a_members_error_and_stops_on_a_bad_key(serve):
    report = evaluate([{"output": "x"}], any_of(JUDGES["pass"], JUDGES["error"]))
    assert "A member had an error in 1 verdict" in str(report)
    _, model = serve(Reply(status=401))
    assert evaluate([{"output": "x"}], any_of(contains("x"), rubric("Kind.", model))).exit_code == 3


def test_members_share_the_runs_budget_and_their_needs_are_checked_first():
    model = ScriptedModel(labelled("pass"))
    both = all_of(rubric("A.", model), rubric("B.", model))
    assert evaluate([{"output": "x"}] * 5, both, max_calls=3).exit_code == 3
    assert len(model.requests) == 3
    with pytest.raises(ConfigError, match="No column holds the reference"):
        evaluate([{"output": "x"}], any_of(contains("x"), equals()))


def test_a_suite_writes_members_out_or_names_them(cli):
    Path("cases.jsonl").write_text('{"output": "Hi"}')
    suite = """
dataset: cases.jsonl
judges:
  short: {type: length, max: 5}
  both:
    type: all_of
    judges: [short, {type: any_of, judges: {says: {type: contains, values: hi}}}]
"""
    Path("suite.yaml").write_text(suite)
    assert cli("run", "suite.yaml", "--out", "out.jsonl")[0] == 0
    first, second = json.loads(Path("out.jsonl").read_text().splitlines()[1])["children"]
    assert (first["judge"], second["children"][0]["judge"]) == ("short", "says")
    Path("suite.yaml").write_text(suite.replace("[short,", "[both,"))
    assert "holds itself" in cli("run", "suite.yaml")[1]
