"""When a passage says the same as a claim, but for a number or a "not"."""

from collections.abc import Collection, Sequence

from judgegraph.text.words import Word

_NEGATIONS = frozenset(
    "not no never cannot nicht kein keine pas jamais nunca non não niet geen".split()
)


def conflict_between(
    claim: Sequence[Word], passage: Sequence[Word], ignored: Collection[str]
) -> str | None:
    """How the two disagree. Passages that differ in any other word may be about something else."""
    topic = _topic(claim, ignored)
    is_all_there = topic and topic <= {word.key for word in passage}  # The quick test first.
    if not is_all_there or topic != _topic(passage, ignored):
        return None
    claimed, stated = _numbers(claim), _numbers(passage)
    only_claimed = [claimed[key] for key in claimed if key not in stated]
    only_stated = [stated[key] for key in stated if key not in claimed]
    if only_claimed and only_stated:
        return f"The context has {', '.join(only_stated)} where this has {', '.join(only_claimed)}."
    if is_negated(claim) != is_negated(passage):
        return "The context has the same words, and only one of the two is negated."
    return None


def _topic(words: Sequence[Word], ignored: Collection[str]) -> set[str]:
    return {
        word.key
        for word in words
        if word.kind != "number" and word.lower not in ignored and not negates(word)
    }


def _numbers(words: Sequence[Word]) -> dict[str, str]:
    return {word.key: word.written for word in words if word.kind == "number"}


def is_negated(words: Sequence[Word]) -> bool:
    return any(word.lower in _NEGATIONS or word.lower[-3:] == "n't" for word in words)


def negates(word: Word) -> bool:
    return word.lower in _NEGATIONS or word.lower.endswith("n't")
