from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgegraph.stats.agreement import auroc, balanced_accuracy
from judgegraph.stats.intervals import wilson_interval


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_matches_published_values(successes, trials, interval):
    assert wilson_interval(successes, trials) == pytest.approx(interval, abs=1e-4)


@given(st.integers(0, 10_000), st.integers(1, 10_000))
def test_wilson_holds_the_rate_and_is_symmetric(successes, failures):
    trials = successes + failures
    low, high = wilson_interval(successes, trials)
    assert 0 <= low <= successes / trials <= high <= 1
    assert wilson_interval(failures, trials) == pytest.approx((1 - high, 1 - low))


scores = st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=1, max_size=20)


@given(scores, scores)
def test_auroc_is_the_share_of_pairs_in_the_right_order(good, bad):
    pairs = [1 if a > b else 0.5 if a == b else 0 for a, b in product(good, bad)]
    labels = [True] * len(good) + [False] * len(bad)
    assert auroc(good + bad, labels) == pytest.approx(sum(pairs) / len(pairs))


def test_balanced_accuracy_weighs_both_labels_alike_and_halves_an_abstention():
    assert balanced_accuracy([1, 1, 1, 1], [True, True, True, False]) == 0.5
    assert balanced_accuracy([1, 0.5, 0], [True, True, False]) == 0.875
