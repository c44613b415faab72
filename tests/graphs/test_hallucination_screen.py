import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgegraph import hallucination

judge = hallucination()
OTHERS = [
    "Parking is behind the hall.",
    "Dogs stay outside.",
    "Lockers take coins.",
    "Tours run daily.",
]


def screen(output, *contexts, **fields):
    return judge.invoke({"output": output, "contexts": list(contexts), **fields})["verdict"]


def test_each_claim_has_offsets_a_label_and_the_quote_behind_it():
    output = "Sure! Entry is free. It opens at 9. Picasso painted the ceiling in 1931."
    context = "Opens at 10. Entry is free. The ceiling was painted."
    verdict = screen(output, context)

    labels = ["not_a_claim", "supported", "contradicted", "unsupported"]
    assert [claim.label for claim in verdict.claims] == labels
    assert [output[claim.start : claim.end] for claim in verdict.claims] == [
        claim.text for claim in verdict.claims
    ]
    assert [claim.evidence[0].quote for claim in verdict.claims[1:3]] == [
        "Entry is free.",
        "Opens at 10.",
    ]
    assert verdict.claims[3].reason == "The context lacks the number 1931; the word Picasso."
    assert (verdict.status, verdict.details["verifier"], verdict.usage.calls) == (
        "fail",
        "screen",
        0,
    )
    assert verdict.reason.startswith("Lexical screen")


@pytest.mark.parametrize(
    ("output", "context", "status"),
    [
        ("The tower is in Berlin.", "The tower is in Paris.", "fail"),
        ("The museum has a rooftop swimming pool.", "The museum opens at 10.", "fail"),
        ("Dogs are allowed.", "Dogs are not allowed.", "fail"),
        ("Total: [25].", "Total: [10].", "fail"),
        ("It costs 42 euros.", "It costs 142 euros.", "fail"),
        ("Dr. Oduya paid 3.50 euros.", "A fee of 3.5 euros was paid by Dr. Oduya.", "pass"),
        ("1. Tours run daily [2].", "Tours run daily.", "pass"),
        ("The café is open.", unicodedata.normalize("NFD", "The café is open."), "pass"),
        ("博物馆十点开门。", "本博物馆十点开门，门票免费。", "pass"),
        ("屋顶有游泳池。", "本博物馆十点开门，门票免费。", "fail"),
        ("प्रवेश निःशुल्क है।", "संग्रहालय में प्रवेश निःशुल्क है।", "pass"),
        (
            "Order 77 was shipped to Zürich.",
            {"order": 77, "state": "shipped", "to": "Zürich"},
            "pass",
        ),
        ("Order 78 was shipped.", json.dumps({"orderId": 77, "state": "shipped"}), "fail"),
    ],
)
def test_plain_cases(output, context, status):
    verdict = screen(output, context)
    assert verdict.status == status
    assert (verdict.score >= 0.5) == (status == "pass")


@pytest.mark.parametrize(
    ("output", "context", "why"),
    [
        ("博物馆十点开门。", "The museum opens at ten.", "Han script"),
        ("The museum opens at ten.", "Музей открывается в десять.", "Latin script"),
        ("Das Museum ist am Montag zu.", "The museum is closed on the first Monday.", "German"),
        ("", "Opens at 10.", "nothing to check"),
        ("The leaflet does not say.", "Opens at 10.", "nothing to check"),
        ("Yes.", "Opens at 10.", "nothing to check"),
    ],
)
def test_it_abstains_where_it_cannot_work(output, context, why):
    verdict = screen(output, context)
    assert (verdict.status, verdict.score) == ("abstain", None)
    assert why in verdict.reason


def test_a_claim_that_it_cannot_read_keeps_the_rest_from_passing():
    assert screen("Entry is free. 屋顶有游泳池。", "Entry is free.").status == "abstain"


def test_one_chunk_of_five_is_enough_to_support():
    verdict = screen("Entry is free.", *OTHERS, "Entry is free.")
    assert (verdict.status, verdict.score, verdict.evidence[0].source) == ("pass", 1, "contexts[4]")


def test_one_chunk_of_two_is_enough_to_contradict():
    verdict = screen("It opens at 9.", "It opens at 9.", "It opens at 10.")
    assert (verdict.claims[0].label, verdict.evidence[0].source) == ("contradicted", "contexts[1]")


def test_a_leading_question_is_not_evidence():
    question = "Does the museum have a rooftop swimming pool designed by Gaudi?"
    output = "The museum has a rooftop swimming pool designed by Gaudi."
    assert screen(output, "The museum opens at 10.", input=question).status == "fail"


def test_evidence_at_the_end_of_a_long_context_is_found():
    context = "Nothing happened on that day. " * 20_000 + "Entry is free."
    assert screen("Entry is free.", context).evidence[0].start == 600_000


def test_too_many_claims_is_an_error_that_names_the_limit():
    assert "limit is 2,000" in screen("Entry is free. " * 2_001, "Entry is free.").error.message


@given(st.text(max_size=80), st.lists(st.text(max_size=80), max_size=3))
def test_any_text_gets_a_verdict_whose_quotes_are_real(output, contexts):
    verdict = screen(output, *contexts)
    assert verdict.status != "error"
    for evidence in verdict.evidence:
        assert contexts[int(evidence.source[9:-1])][evidence.start : evidence.end] == evidence.quote
