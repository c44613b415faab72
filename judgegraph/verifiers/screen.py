"""The lexical screen: compares a claim's words, numbers and names with those of the contexts."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any

from judgegraph.runtime.digest import source_digest
from judgegraph.schema.case import Case
from judgegraph.schema.verdict import Claim, ClaimLabel
from judgegraph.text import index, languages, words
from judgegraph.text.index import PassageIndex
from judgegraph.text.languages import FUNCTION_WORDS, language_of, script_of
from judgegraph.text.passages import Passage, split_passages
from judgegraph.text.remarks import states_nothing, without_numbering
from judgegraph.text.words import Word, split_words
from judgegraph.verifiers.conflict import conflict_between
from judgegraph.verifiers.verifier import Findings

# Doubt adds up, and a claim is flagged above 1. One missing number or name is enough, and so are
# about half of a claim's words. Fewer may just be other wording.
_DOUBT_FOR_EACH_MISSING = {"number": 1.1, "name": 1.1, "word": 0.05}
_DOUBT_IF_ALL_ARE_MISSING = 1.4
_DOUBT_OF_A_CONFLICT = 2.0
_CANDIDATES = 5
# A smaller case takes milliseconds, and threads would only fight over the interpreter.
_CHARS_WORTH_A_THREAD = 30_000
_WORDS_NAMED = 8
_SHARE_OF_A_USED_SCRIPT = 0.2
# Answers use these to speak of their sources, not of the world.
_ABOUT_THE_SOURCES = frozenset(
    "according answer based context contexts document documents following given "
    "information mention mentioned mentions passage passages provided question source "
    "sources summary additionally overall example follows provide yes no".split()
)


class Screen:
    name = "screen"

    def describe(self) -> Any:
        return source_digest(Screen, conflict_between, index, languages, words)

    async def verify(
        self, claims: Sequence[Claim], case: Case, kinds: Sequence[str] = ()
    ) -> Findings:
        if sum(map(len, [case.output or "", *(case.contexts or [])])) > _CHARS_WORTH_A_THREAD:
            return await asyncio.to_thread(_screen, claims, case)
        return _screen(claims, case)


def _screen(claims: Sequence[Claim], case: Case) -> Findings:
    comparison = _Comparison(case)
    return Findings([comparison.judge(claim) for claim in claims])


class _Comparison:
    def __init__(self, case: Case) -> None:
        self.contexts = case.contexts or []
        self.index = PassageIndex(split_passages(self.contexts))
        spellings = [word.lower for found in self.index.words.values() for word in found]
        self.scripts = _scripts_of(spellings)
        self.context_language = language_of(spellings)
        self.language = language_of(word.lower for word in split_words(case.output or ""))
        language = self.language or self.context_language or "English"
        self.ignored = FUNCTION_WORDS[language] | _ABOUT_THE_SOURCES

    def judge(self, claim: Claim) -> Claim:
        if states_nothing(claim.text):
            return _labelled(claim, "not_a_claim", None, "It states no fact.")
        found = split_words(without_numbering(claim.text))
        content = list({word.key: word for word in found if self._tells(word)}.values())
        if not content:
            return _labelled(claim, "not_a_claim", None, "It has no words to compare.")

        missing = [word for word in content if word.key not in self.index]
        if missing and (obstacle := self._obstacle(found)):
            return _labelled(claim, "unjudged", None, obstacle)

        closest = self.index.closest((word.key for word in content), _CANDIDATES)
        for passage in self._rivals(closest):
            if conflict := conflict_between(found, self.index.words[passage], self.ignored):
                doubt = max(_DOUBT_OF_A_CONFLICT, _doubt(missing, content))
                return self._cited(claim, "contradicted", doubt, conflict, [passage])

        doubt = _doubt(missing, content)
        label: ClaimLabel = "supported" if doubt <= 1 else "unsupported"
        return self._cited(claim, label, doubt, _name_missing(missing), closest[:1])

    def _tells(self, word: Word) -> bool:
        return word.lower not in self.ignored or (len(word.written) > 1 and word.written.isupper())

    def _obstacle(self, found: list[Word]) -> str | None:
        own = _scripts_of([word.lower for word in found])
        if own and self.scripts and own[0] not in self.scripts:
            return f"The answer is in {own[0]} script, and the context in {self.scripts[0]}."
        if self.language and self.context_language not in (None, self.language):
            return f"The answer is in {self.language}, and the context in {self.context_language}."
        return None

    def _rivals(self, closest: list[Passage]) -> list[Passage]:
        """The best passage of each context: one context may contradict what another supports."""
        best = {passage.context: passage for passage in reversed(closest)}
        return [passage for passage in closest if best[passage.context] is passage]

    def _cited(
        self, claim: Claim, label: ClaimLabel, doubt: float, reason: str, passages: list[Passage]
    ) -> Claim:
        evidence = [passage.evidence(self.contexts) for passage in passages]
        score = round(0.5**doubt, 6)
        return _labelled(claim, label, score, reason).model_copy(update={"evidence": evidence})


def _doubt(missing: list[Word], content: list[Word]) -> float:
    for_each = sum(_DOUBT_FOR_EACH_MISSING[word.kind] for word in missing)
    return for_each + _DOUBT_IF_ALL_ARE_MISSING * len(missing) / len(content)


def _scripts_of(spellings: list[str]) -> list[str]:
    """The scripts that a good part of the words are in, commonest first."""
    counts: Counter[str] = Counter()
    for initial, count in Counter(spelling[0] for spelling in spellings).items():
        if script := script_of(initial):
            counts[script] += count
    enough = _SHARE_OF_A_USED_SCRIPT * counts.total()
    return [script for script, count in counts.most_common() if count >= enough]


def _name_missing(missing: list[Word]) -> str:
    parts = []
    for kind in ("number", "name", "word"):
        if written := [word.written for word in missing if word.kind == kind]:
            more = len(written) - _WORDS_NAMED
            listed = ", ".join(written[:_WORDS_NAMED]) + (f" and {more} more" if more > 0 else "")
            parts.append(f"the {kind}{'s' if len(written) > 1 else ''} {listed}")
    return f"The context lacks {'; '.join(parts)}." if parts else "The context has all its words."


def _labelled(claim: Claim, label: ClaimLabel, score: float | None, reason: str) -> Claim:
    return claim.model_copy(update={"label": label, "score": score, "reason": reason})
