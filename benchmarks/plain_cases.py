"""Made-up cases of the plainest kind: sentences of a context, one of which may be altered.

People's answers in the public files are long and freely worded. Without these cases, a fit would
learn to forgive the one wrong number in a short, exact answer.
"""

import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from judgegraph.text.languages import FUNCTION_WORDS
from judgegraph.text.sentences import sentence_spans

Row = dict[str, Any]

_NUMBER = re.compile(r"(?<![\w.,:])\d{1,4}(?![\w:]|[.,]\d)")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{3,}\b")
_WORD = re.compile(r"\b[a-z]{4,}\b")
_AUXILIARY = re.compile(r"\b(is|are|was|were|has|have|can|will)( not)?\b")
_UNIT = re.compile(r"(?<=\d )(?:minutes|hours|days|weeks|months|years|miles|million|billion)\b")
_TIME = re.compile(r"\d{1,2}(?=(?::\d\d)? ?[ap]\.?m\b)")
_SENTENCES = (1, 1, 1, 1, 2, 2, 3, 5, 10)


def plain_cases(rows: Sequence[Row], for_each: int = 3) -> Iterator[Row]:
    """Some pairs for each document, of a faithful answer and the same with one alteration."""
    rng = random.Random(0)
    documents = {row["doc_id"]: _sentences(" ".join(row["contexts"])) for row in rows}
    documents = {doc: found for doc, found in documents.items() if len(found) >= 3}
    pool = [sentence for found in documents.values() for sentence in found]
    for doc, sentences in documents.items():
        for _ in range(for_each):
            chosen = rng.sample(sentences, min(rng.choice(_SENTENCES), len(sentences)))
            is_terse = rng.random() < 0.5
            chosen = [_fragment(each, rng) for each in chosen] if is_terse else chosen
            context = chosen + [s for s in sentences if s not in chosen][: rng.choice((0, 3, 30))]
            claims = [_reworded(each, pool, rng) for each in chosen]
            at = rng.randrange(len(claims))
            altered = _altered(claims[at], pool, rng)
            start = len(" ".join([*claims[:at], ""]))
            wrong = " ".join([*claims[:at], altered, *claims[at + 1 :]])
            spans = [{"start": start, "end": start + len(altered)}]
            shared = {"doc_id": doc, "contexts": [" ".join(context)]}
            if rng.random() < 0.25:  # A leading question is no evidence.
                shared["question"] = f"{altered[:-1]}?"
            yield {**shared, "answer": " ".join(claims), "label": "grounded", "spans": []}
            yield {**shared, "answer": wrong, "label": "hallucinated", "spans": spans}
        yield from ({"doc_id": doc, **row} for row in _in_two_words(pool, rng))
        if rng.random() < 0.3:
            yield from ({"doc_id": doc, **row} for row in _about_a_record(pool, rng))


def _in_two_words(pool: Sequence[str], rng: random.Random) -> Iterator[Row]:
    """One other word may be a synonym. A name is not."""
    sentence = rng.choice(pool)
    for own in [word for word in sentence.split() if _is_plain(word)][:1]:
        other, name = _any(_WORD, pool, rng), _any(_NAME, pool, rng)
        start = f"{rng.choice(('The', 'Your', 'Our'))} {own} {rng.choice(('is', 'was'))}"
        yield {"contexts": [sentence], "answer": f"{start} {other}.", "label": "grounded"}
        yield {"contexts": [sentence], "answer": f"{start} in {name}.", "label": "hallucinated"}


def _about_a_record(pool: Sequence[str], rng: random.Random) -> Iterator[Row]:
    name = _any(_NAME, pool, rng)
    plain = (word for _ in range(100) if _is_plain(word := _any(_WORD, pool, rng)))
    has, lacks, unknown = list(dict.fromkeys(plain))[:3]
    contexts = [json.dumps({"name": name, has: True, lacks: False, unknown: None})]
    true = rng.choice((has, f"no {lacks}", f"{has} but not {lacks}"))
    false = rng.choice((lacks, unknown, f"no {has}", f"no {unknown}", f"{has} and {lacks}"))
    yield {"contexts": contexts, "answer": f"{name} has {true}.", "label": "grounded"}
    yield {"contexts": contexts, "answer": f"{name} has {false}.", "label": "hallucinated"}


def _sentences(text: str) -> list[str]:
    found = (text[start:end] for start, end in sentence_spans(text))
    return [s for s in found if re.fullmatch(r"[A-Z][\w ,'$%-]{25,200}[a-z\d]\.", s)]


def _fragment(sentence: str, rng: random.Random) -> str:
    """A few words, around a number or a name if there is one."""
    words = sentence.rstrip(".").split()
    facts = [at for at, word in enumerate(words) if at and not word[0].islower()]
    start = max(0, rng.choice(facts or [len(words) - 1]) - rng.randint(2, 3))
    text = " ".join(words[start : start + rng.randint(4, 7)]).rstrip(",")
    return f"{text[0].upper()}{text[1:]}."


def _reworded(sentence: str, pool: Sequence[str], rng: random.Random) -> str:
    """In another order, and with a few other words, as in a paraphrase."""
    words = sentence.rstrip(".").split()
    if rng.random() < 0.5:
        cut = rng.randrange(1, len(words))
        words = ["The", *words[cut:], "of", *words[:cut]]
    plain = [at for at, word in enumerate(words) if _is_plain(word)]
    for at in rng.sample(plain, min(rng.randint(0, 3), (len(plain) + 2) // 4)):
        words[at] = _any(_WORD, pool, rng)
    return " ".join(words).rstrip(",") + "."


def _altered(claim: str, pool: Sequence[str], rng: random.Random) -> str:
    number = str(rng.randint(101, 999))
    ways = [
        _NUMBER.sub(lambda found: str(int(found[0]) + rng.choice((1, 3, 17))), claim, count=1),
        _NUMBER.sub(number, claim, count=1),
        _NAME.sub(_any(_NAME, pool, rng), claim, count=1),
        _UNIT.sub("kilograms", claim, count=1),
        _TIME.sub(lambda found: str(int(found[0]) % 12 + 1), claim, count=1),
        _AUXILIARY.sub(lambda found: found[1] + " not" * (not found[2]), claim, count=1),
    ]
    invented = rng.choice((rng.choice(pool), _fragment(rng.choice(pool), rng)))
    added = f"{claim[:-1]} in {rng.choice((number, _any(_NAME, pool, rng)))}."
    return rng.choice([way for way in ways if way != claim] * 2 + [invented, invented, added])


def _is_plain(word: str) -> bool:
    return bool(_WORD.fullmatch(word)) and word not in FUNCTION_WORDS["English"]


def _any(pattern: re.Pattern[str], pool: Sequence[str], rng: random.Random) -> str:
    while not (found := pattern.findall(rng.choice(pool))):
        pass
    return str(rng.choice(found))
