"""Cutting a judged text at its claims, so that a page can mark each."""

from collections.abc import Sequence
from dataclasses import dataclass

from judgegraph.schema.case import Case
from judgegraph.schema.verdict import Claim


@dataclass(frozen=True)
class Piece:
    """`number` is that of the claim that marks it, from 1."""

    text: str
    number: int | None = None
    label: str | None = None


def pieces_of(case: Case | None, claims: Sequence[Claim]) -> list[Piece]:
    """Together they are the whole output, or the reference if the claims are about that."""
    texts = [text for text in (case.output, case.reference) if text] if case else []
    text = next((t for t in texts if all(t[c.start : c.end] == c.text for c in claims)), None)
    if text is None:
        return []
    pieces, position = [], 0
    # Several claims may be drawn from one sentence, and then a flagged one marks it.
    in_order = sorted(
        enumerate(claims, start=1), key=lambda each: (each[1].start, not each[1].flagged)
    )
    for number, claim in in_order:
        start = max(claim.start, position)
        if start < claim.end:
            pieces += [
                Piece(text[position:start]),
                Piece(text[start : claim.end], number, claim.label),
            ]
            position = claim.end
    return [piece for piece in (*pieces, Piece(text[position:])) if piece.text]
