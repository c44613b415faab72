"""Names that are a slip of the keyboard, where the slip would make a check pass."""

from collections.abc import Collection, Iterable

from judgegraph.schema.errors import ConfigError
from judgegraph.schema.names import normal_name

_SHORTEST_WITH_A_TYPO = 5


def refuse_slips(option: str, written: Iterable[str], present: Collection[str]) -> None:
    """A name that does not occur is fine, unless one that does is all but the same."""
    written = list(written)
    for name in written:
        if name in present:
            continue
        for other in present:
            if other not in written and _is_a_slip(normal_name(name), normal_name(other)):
                raise ConfigError(f"{option}: There is no {name!r}. Did you mean {other!r}?")


def _is_a_slip(first: str, second: str) -> bool:
    """Another case, two letters swapped, or one dropped. `get_a`, `set_a` and `get_as` differ."""
    shorter, longer = sorted((first, second), key=len)
    if len(longer) < _SHORTEST_WITH_A_TYPO or len(longer) - len(shorter) > 1:
        return first == second
    inner = range(1, len(longer) - 1)
    swaps = (longer[:at] + longer[at + 1] + longer[at] + longer[at + 2 :] for at in inner)
    drops = (longer[:at] + longer[at + 1 :] for at in inner)
    return first == second or (shorter in (*swaps, *drops) and not any(map(str.isdigit, longer)))
