"""Comparison: a case's claims beside its contexts, ready to be given odds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from judgegraph.schema.case import Case
from judgegraph.schema.verdict import Claim, ClaimLabel
from judgegraph.text.languages import FUNCTION_WORDS, language_of, script_of
from judgegraph.text.passages import Passage
from judgegraph.text.remarks import states_nothing
from judgegraph.text.sentences import sentence_spans
from judgegraph.text.words import Word, plain_words
from judgegraph.verifiers.conflict import conflict_between
from judgegraph.verifiers.differences import Differences
from judgegraph.verifiers.ground import Ground
from judgegraph.verifiers.signals import ABOUT_THE_SOURCES, leads_in, signals_of

_SHARE_OF_A_USED_SCRIPT = 0.2
_MOST_FOR_A_CONFLICT = 0.1
_MOST_FOR_A_CLEAR_DIFFERENCE = 0.4
# Just under the default threshold: such a claim is flagged, though people let most of them pass.
_MOST_FOR_A_FOREIGN_CLAIM = 0.68
_HEADING = re.compile(r"#.*|\*\*[^*.!]*\*\*")
_FOREIGN_SHARE = 0.66
_WORDS_OF_A_HEADING = 4


@dataclass(frozen=True)
class Open:
    """A claim that states something, in words that can be compared."""

    claim: Claim
    differences: Differences
    # How a passage says the same but for a number or a "not", and that passage.
    conflict: tuple[str, Passage] | None

    def bounded(self, grounded: float) -> float:
        """The odds give way to what code can see for itself."""
        if self.conflict:
            return min(grounded, _MOST_FOR_A_CONFLICT)
        if self.differences.are_clear:
            return min(grounded, _MOST_FOR_A_CLEAR_DIFFERENCE)
        if self._is_foreign():
            return min(grounded, _MOST_FOR_A_FOREIGN_CLAIM)
        return 1.0 if self.differences.is_copied else grounded

    def _is_foreign(self) -> bool:
        """A statement with hardly a word of the contexts, wherever in the answer it stands."""
        found = self.differences
        if found.closest and (_heads(found.text) or found.admits_a_gap):
            return False
        return not found.closest or len(found.missing) >= _FOREIGN_SHARE * len(found.content) > 0


class Comparison:
    def __init__(self, claims: Sequence[Claim], case: Case) -> None:
        self._contexts, self._output = case.contexts or [], case.output or ""
        self.ground = Ground(self._contexts)
        spellings = self.ground.spellings
        self._context_language = language_of(spellings)
        self._language = language_of(word.lower for word in plain_words(self._output))
        language = self._language or self._context_language or "English"
        self._ignored = FUNCTION_WORDS[language] | ABOUT_THE_SOURCES
        self._asked = {word.key for word in plain_words(case.input or "")}
        self._is_ascii = all(text.isascii() for text in (self._output, *self._contexts))
        self._scripts = [] if self._is_ascii else _scripts_of(spellings)
        self._starts = {claim.start for claim in claims}
        self._readings = [self._read(claim) for claim in claims]
        self.open = [each for each in self._readings if isinstance(each, Open)]

    def rows(self) -> list[dict[str, float]]:
        """For each open claim, its signals and those of the answer around it."""
        # With tools, claims come one at a time, and the others still count.
        others = {start for start, _ in sentence_spans(self._output)} - self._starts
        starts = sorted(others.union(each.claim.start for each in self.open))
        places = {start: number / len(starts) for number, start in enumerate(starts, start=1)}
        return [
            {
                **signals_of(each.differences, self._asked),
                "claims": len(starts),
                "place": places[each.claim.start],
            }
            for each in self.open
        ]

    def labelled(self, odds: Sequence[float], threshold: float) -> list[Claim]:
        """All the claims, given the chance that each open one is grounded."""
        chances = iter(odds)
        return [
            self._judged(each, next(chances), threshold) if isinstance(each, Open) else each
            for each in self._readings
        ]

    def _read(self, claim: Claim) -> Claim | Open:
        if states_nothing(claim.text):
            return _with(claim, "not_a_claim", "It states no fact.")
        differences = Differences(claim.text, self.ground, self._ignored)
        if differences.is_empty:
            return _with(claim, "not_a_claim", "It has no words to compare.")
        if differences.missing and (obstacle := self._obstacle(differences.words)):
            return _with(claim, "unjudged", obstacle)
        is_bare = len(differences.content) <= _WORDS_OF_A_HEADING and not differences.closest
        if is_bare and _heads(claim.text) and all(w.kind == "word" for w in differences.content):
            return _with(claim, "not_a_claim", "It is a heading.")
        # The best passage of each context: one context may contradict what another supports.
        best = {passage.context: passage for passage in reversed(differences.closest)}
        for passage in (each for each in differences.closest if best[each.context] is each):
            theirs = self.ground.index.words[passage]
            conflict = conflict_between(differences.words, theirs, self._ignored)
            if conflict and not differences.denies_a_field:
                return Open(claim, differences, (conflict, passage))
        return Open(claim, differences, None)

    def _judged(self, each: Open, chance: float, threshold: float) -> Claim:
        score = round(each.bounded(chance), 6)
        cited = each.differences.closest[:1]
        holds = score >= threshold and cited and not each.differences.are_clear
        label: ClaimLabel = "supported" if holds else "unsupported"
        reason = each.differences.in_words()
        if each.conflict:
            label, reason, cited = "contradicted", each.conflict[0], [each.conflict[1]]
        evidence = [passage.evidence(self._contexts) for passage in cited]
        fields = {"label": label, "score": score, "reason": reason, "evidence": evidence}
        return each.claim.model_copy(update=fields)

    def _obstacle(self, found: list[Word]) -> str | None:
        if not self._is_ascii:
            own = _scripts_of([word.lower for word in found])
            if own and self._scripts and own[0] not in self._scripts:
                return f"The answer is in {own[0]} script, and the context in {self._scripts[0]}."
        if self._language and self._context_language not in (None, self._language):
            languages = f"{self._language}, and the context in {self._context_language}"
            return f"The answer is in {languages}."
        return None


def _scripts_of(spellings: list[str]) -> list[str]:
    """The scripts that a good part of the words are in, commonest first."""
    counts: Counter[str] = Counter()
    for initial, count in Counter(spelling[0] for spelling in spellings).items():
        if script := script_of(initial):
            counts[script] += count
    enough = _SHARE_OF_A_USED_SCRIPT * counts.total()
    return [script for script, count in counts.most_common() if count >= enough]


def _with(claim: Claim, label: ClaimLabel, reason: str) -> Claim:
    return claim.model_copy(update={"label": label, "reason": reason})


def _heads(text: str) -> bool:
    return leads_in(text) or bool(_HEADING.fullmatch(text.strip()))
