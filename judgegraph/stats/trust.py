"""How far down its ranking a judge can be trusted, with a bound that holds for few labels.

The cut-offs are tested in turn from the surest, each with an exact binomial test, until one fails
(Angelopoulos et al., "Learn then Test", arXiv:2110.01052). An early mistake would end that at once,
so the walk also starts at a few later places, and the risk is shared among the starts.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

from judgegraph.stats.binomial import chance_of_at_most

_MOST_STARTS = 4
_MOST_CUT_OFFS = 200


def labels_needed(agreement: float, risk: float) -> int:
    """The fewest cases that can show this agreement, if none of them is a mistake."""
    return math.ceil(math.log(risk) / math.log(agreement))


def least_trusted(
    cases: Sequence[tuple[float, bool]], agreement: float, risk: float
) -> float | None:
    """The least sureness from which cases are right that often, but for a chance of `risk`.

    Each case is how sure the judge was, and whether it was right.
    """
    ranked = sorted(cases, key=lambda case: -case[0])
    mistakes = [0, *accumulate(not is_right for _, is_right in ranked)]
    # Cases that are as sure as one another are in or out together.
    counts = sorted({sure: count for count, (sure, _) in enumerate(ranked, start=1)}.values())
    stride = max(math.ceil(len(counts) / _MOST_CUT_OFFS), 1)
    counts = sorted(counts[::-stride])  # Thinned from the end, so that the last one stays.
    starts = _starts(len(ranked), labels_needed(agreement, risk))
    risk, most = risk / len(starts), 0
    for start in starts:
        fewest = max(start, labels_needed(agreement, risk), most)
        for count in (count for count in counts if count >= fewest):
            if chance_of_at_most(mistakes[count], count, 1 - agreement) > risk:
                break
            most = count
    return ranked[most - 1][0] if most else None


def _starts(cases: int, needed: int) -> list[int]:
    """The first is at the fewest cases that could pass, or at a small share of many."""
    first = max(needed, cases // 2**_MOST_STARTS)
    later = (first * 2**doublings for doublings in range(1, _MOST_STARTS))
    return [first, *(start for start in later if start <= cases / 2)]
