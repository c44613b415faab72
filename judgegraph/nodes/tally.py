"""Adding up labelled claims: by the rule of groundedness, of fact checking, or of recall."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from operator import mul
from typing import Any

from judgegraph.nodes.outcome import Update, abstained, decided, faulted
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Claim
from judgegraph.text.plurals import counted

_QUOTED_CHARS = 120
_SCREEN_NOTICE = "Lexical screen (compares words, not meaning): "


@dataclass(frozen=True)
class Tally:
    """With a `fault`, some claims are still unjudged."""

    claims: Sequence[Claim]
    details: dict[str, Any]
    fault: Fault | None = None

    def groundedness(self, threshold: float | None = None) -> Update:
        """One flagged claim fails the answer, whatever the others are. A pass needs every one.

        With a `threshold`, the claims' scores are chances, and the answer's is their product.
        """
        if threshold is None:
            basis = [c for c in self.claims if c.flagged] or self._labelled("supported")
            return self._grounded(min(map(_confidence, basis), default=0))
        claims = _flagged_down_to(threshold, self.claims)
        scored = (claim for claim in claims if claim.flagged or claim.label == "supported")
        tally = Tally(claims, {**self.details, "threshold": threshold}, self.fault)
        return tally._grounded(prod(map(_confidence, scored)))

    def _grounded(self, score: float) -> Update:
        if flagged := [claim for claim in self.claims if claim.flagged]:
            worst = min(flagged, key=lambda c: (_confidence(c), c.label != "contradicted"))
            reason = f"{self._share(flagged)} not grounded. {_describe(worst)}"
            return self._decided(False, reason, score, "hallucinated", flagged)
        if undecided := self._undecided():
            return undecided
        if unverifiable := self._labelled("unverifiable"):
            reason = f"{self._share(unverifiable)} could not be verified."
            return self._abstained(f"{reason} {_describe(unverifiable[0])}")
        supported = self._labelled("supported")
        return self._decided(
            True, f"{self._share(supported)} supported.", score, "grounded", supported
        )

    def facts(self) -> Update:
        """One refuted claim fails the text. One that nothing settles is not held against it."""
        supported, refuted, unverifiable = map(
            self._labelled, ("supported", "refuted", "unverifiable")
        )
        counts = (
            f"Of {counted(len(self.claims), 'claim')}: {len(supported)} supported, "
            f"{len(refuted)} refuted, {len(unverifiable)} unverifiable."
        )
        if without := self.details.get("sentences_without_claims"):
            counts += f" Sentences in which the model saw no claim: {without}."
        if left_out := self.details.get("left_out"):
            counts += f" max_claims was reached, which left {counted(left_out, 'claim')} unchecked."
        if refuted:
            return self._decided(False, f"{counts} {_describe(refuted[0])}", 0, "refuted", refuted)
        if undecided := self._undecided():
            return undecided
        if len(unverifiable) > len(supported):
            return self._abstained(f"Most claims could not be verified. {counts}")
        return self._decided(
            True, counts, len(supported) / len(self.claims), "supported", supported
        )

    def recall(self, threshold: float) -> Update:
        """The score is the share of claims that are supported, so it needs every one judged."""
        if undecided := self._undecided("reference"):
            return undecided
        supported = self._labelled("supported")
        missed = [c for c in self.claims if c.label not in ("supported", "not_a_claim")]
        score = len(supported) / (len(supported) + len(missed))
        reason = f"{self._share(supported)} of the reference found in the contexts."
        reason += f" {_describe(missed[0])}" if missed else ""
        return self._decided(score >= threshold, reason, score, None, supported)

    def _undecided(self, subject: str = "output") -> Update | None:
        if self.fault:
            return faulted(self.fault, **self._fields())
        if unjudged := self._labelled("unjudged"):
            reason = f"{self._share(unjudged)} could not be judged. {unjudged[0].reason}"
            return self._abstained(reason)
        if len(self._labelled("not_a_claim")) == len(self.claims):
            return self._abstained(f"The {subject} states nothing to check.")
        return None

    def _decided(
        self, passed: bool, reason: str, score: float, label: str | None, basis: Sequence[Claim]
    ) -> Update:
        if unjudged := self._labelled("unjudged"):
            reason += f" {counted(len(unjudged), 'claim')} could not be judged. {self.fault or ''}"
        distinct = dict.fromkeys(evidence for claim in basis for evidence in claim.evidence)
        evidence = [each.model_dump() for each in distinct]
        fields = {"label": label, "evidence": evidence, **self._fields()}
        return decided(passed, self._with_notice(reason), score=score, **fields)

    def _abstained(self, reason: str) -> Update:
        return abstained(self._with_notice(reason), **self._fields())

    def _with_notice(self, reason: str) -> str:
        notice = _SCREEN_NOTICE if self.details.get("verifier") == "screen" else ""
        return notice + reason.strip()

    def _fields(self) -> dict[str, Any]:
        counts = Counter(claim.label for claim in self.claims)
        return {"claims": plain(self.claims), "details": {**self.details, **counts}}

    def _labelled(self, label: str) -> list[Claim]:
        return [claim for claim in self.claims if claim.label == label]

    def _share(self, some: Sequence[Claim]) -> str:
        claims = len(self.claims) - len(self._labelled("not_a_claim"))
        return f"{len(some):,} of {counted(claims, 'claim')}"


def plain(claims: Sequence[Claim]) -> list[dict[str, Any]]:
    return [claim.model_dump() for claim in claims]


def _flagged_down_to(threshold: float, claims: Sequence[Claim]) -> list[Claim]:
    """With the fewest more claims flagged that the rest would pass without."""
    supported = sorted((c for c in claims if c.label == "supported"), key=_confidence, reverse=True)
    so_far = accumulate(map(_confidence, supported), mul)
    doubted = {c.start for c, chance in zip(supported, so_far, strict=True) if chance < threshold}
    return [
        claim.model_copy(update={"label": "unsupported"}) if claim.start in doubted else claim
        for claim in claims
    ]


def _confidence(claim: Claim) -> float:
    """A verifier that gives labels alone is taken at its word."""
    return float(not claim.flagged) if claim.score is None else claim.score


def _describe(claim: Claim) -> str:
    text = " ".join((claim.statement or claim.text).split())
    quoted = text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}..."
    return f'"{quoted}" is {claim.label}. {claim.reason}'.strip()
