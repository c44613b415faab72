"""Maximum bipartite matching, where taking the first fit would depend on the order of calls."""

from collections import deque
from collections.abc import Sequence


def largest_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Gives as many places as possible a candidate of their own. Returns place to candidate."""
    chosen: dict[int, int] = {}
    holder: dict[int, int] = {}
    for place in range(len(candidates)):
        reached_from: dict[int, int] = {}
        free = _free_candidate(place, candidates, holder, reached_from)
        while free is not None:  # Each place on the path moves on, and frees its last candidate.
            mover = reached_from[free]
            given_up = chosen.get(mover)
            chosen[mover], holder[free] = free, mover
            free = given_up
    return chosen


def _free_candidate(
    start: int,
    candidates: Sequence[Sequence[int]],
    holder: dict[int, int],
    reached_from: dict[int, int],
) -> int | None:
    waiting, tried = deque([start]), set()
    while waiting:
        place = waiting.popleft()
        if id(candidates[place]) in tried:  # Places that share one list add nothing new.
            continue
        tried.add(id(candidates[place]))
        for candidate in candidates[place]:
            if candidate not in reached_from:
                reached_from[candidate] = place
                if candidate not in holder:
                    return candidate
                waiting.append(holder[candidate])
    return None
