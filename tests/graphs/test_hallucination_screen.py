import json
import math
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgegraph import ConfigError, hallucination

judge = hallucination()
HOTEL = {"hotel": "Rex", "hasPool": False, "gym": True, "sauna": None, "WiFi": True}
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
        ("The shop closes at 9 PM.", {"shop": "A", "closes": "21:00"}, "pass"),
        ("The shop closes at 9:30 AM.", {"shop": "A", "closes": "21:30"}, "fail"),
        ("It shipped on March 4, 2026.", {"shipped": "2026-03-04"}, "pass"),
        ("It shipped on May 4, 2026.", {"shipped": "2026-03-04"}, "fail"),
        ("The route is 12 kilometres long.", "The long route is 12 km.", "pass"),
        ("Revenue was $5 billion.", "Revenue was $5 million last year.", "fail"),
        ("The drug is safe.", "The drug is not safe for children in any dose.", "fail"),
        (
            "The plan includes dental cover.",
            "The basic plan does not include dental cover.",
            "fail",
        ),
        ("Dogs are allowed.", "No dogs are allowed in the main hall.", "fail"),
        ("Refunds are available.", "Neither exchanges nor refunds are available.", "fail"),
        ("Entry is free.", "Parking is not, but entry is free for all.", "pass"),
        ("The fine is $5.", "The fine is $5 million.", "fail"),
        ("Take 0,125 mg.", "Take 125 mg.", "fail"),
        ("It has twenty floors.", "It has thirty floors.", "fail"),
        ("It is due 2026-03-01.", "It is due 2026-01-03.", "fail"),
        ("Pets are allowed.", {"pets_allowed": False, "smoking_allowed": True}, "fail"),
        ("The hotel has a pool and no sauna.", HOTEL | {"sauna": False}, "fail"),
        ("## Opening\nTours run daily.", "Tours run daily.", "pass"),
        ("The hotel has a gym but no pool.", HOTEL, "pass"),
        ("The hotel has Wi-Fi.", HOTEL, "pass"),
        ("The hotel has a pool.", HOTEL, "fail"),
        ("The hotel has no gym.", HOTEL, "fail"),
        ("The hotel has a sauna.", HOTEL, "fail"),
        ("The hotel has a pool.", str(HOTEL), "fail"),
        ("Here are the details:\n- Tours run daily.", "Tours run daily.", "pass"),
        ("Order 78 was shipped.", json.dumps({"orderId": 77, "state": "shipped"}), "fail"),
    ],
)
def test_plain_cases(output, context, status):
    verdict = screen(output, context)
    assert verdict.status == status
    assert (verdict.score >= verdict.details["threshold"]) == (status == "pass")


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


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize(
    "invented",
    ["Pigs fly.", "Dogs rule the world!", "It has a rooftop swimming pool.", "Tours cost 14."],
)
def test_one_invented_claim_fails_an_exact_answer_wherever_it_stands(place, invented):
    verdict = screen(" ".join([*OTHERS[:place], invented, *OTHERS[place:]] + OTHERS * 2), *OTHERS)
    assert [claim.text for claim in verdict.claims if claim.flagged] == [invented]


def test_a_long_exact_answer_is_as_sure_as_a_short_one():
    assert screen(" ".join(OTHERS * 200), *OTHERS).score == 1


@given(st.floats(0.01, 0.99))
def test_the_score_is_the_product_of_the_claims_and_the_threshold_decides(threshold):
    output = "You can find parking behind the hall. Dogs wait outside. Lockers accept coins."
    verdict = hallucination(threshold=threshold).invoke({"output": output, "contexts": OTHERS})[
        "verdict"
    ]
    assert verdict.score == pytest.approx(math.prod(claim.score for claim in verdict.claims))
    assert (verdict.status == "pass") == (verdict.score >= threshold)
    assert math.prod(claim.score for claim in verdict.claims if not claim.flagged) >= threshold


def test_the_threshold_moves_no_score_and_excuses_no_invention():
    case = {"output": "Tours run daily. Napoleon died there.", "contexts": OTHERS}
    low, high = (hallucination(threshold=bar).invoke(case)["verdict"] for bar in (0.01, 0.9))
    assert (low.status, low.score) == ("fail", high.score)


def test_a_threshold_is_refused_where_there_is_no_probability():
    with pytest.raises(ConfigError, match="Only the verifiers 'screen' and 'local'"):
        hallucination(verifier=lambda claims, case: [], threshold=0.5)


def test_the_fitted_numbers_are_small_plain_data(root):
    files = list((root / "judgegraph/verifiers/fitted").iterdir())
    assert sum(file.stat().st_size for file in files) < 100_000
    assert [json.loads(file.read_text())["threshold"] for file in files] == [0.7, 0.7]
