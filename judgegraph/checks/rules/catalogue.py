"""The built-in rules and their groups, with the names and thresholds that Dingo gives them."""

from judgegraph.checks.rules import layout, personal, repeats, residue, vocabulary
from judgegraph.checks.rules.rule import Rule

# The one rule that needs more than the text. The hallucination judge stands for it.
GROUNDEDNESS = "HallucinationHHEM"

_ENTITIES = "nbsp lt gt amp quot apos hellip ndash mdash lsquo rsquo ldquo rdquo".split()
_BULLETS = tuple("•‣▶◀◦■□▪▫–")
_ELLIPSES = ("...", "…")

# Each with the initials of its groups: default, sft, pretrain and benchmark.
_TABLE = (
    ("dspb", Rule("ColonEnd", "EFFECTIVENESS", layout.colon_end)),
    ("dspb", Rule("ContentNull", "EFFECTIVENESS", layout.content_null)),
    ("dspb", Rule("DocRepeat", "SIMILARITY", repeats.repeated_words, 80)),
    ("dspb", Rule("HtmlEntity", "EFFECTIVENESS", residue.html_entities, 0.01, _ENTITIES)),
    ("dspb", Rule("NoPunc", "FLUENCY", layout.no_punctuation, 112)),
    (
        "dspb",
        Rule("SpecialCharacter", "EFFECTIVENESS", residue.special_characters, 0.01, residue.DEBRIS),
    ),
    ("d", Rule("DocFormulaRepeat", "SIMILARITY", repeats.repeated_formulas, 20)),
    ("dpb", Rule("IDCard", "SECURITY", personal.id_card, None, personal.IDENTITY_WORDS)),
    ("dpb", Rule("PIIDetection", "SECURITY", personal.personal_data)),
    ("spb", Rule("LineStartWithBulletpoint", "UNDERSTANDABILITY", layout.bullets, 0.9, _BULLETS)),
    ("pb", Rule("LineEndWithEllipsis", "COMPLETENESS", layout.ellipses, 0.3, _ELLIPSES)),
    ("pb", Rule("LineJavascriptCount", "EFFECTIVENESS", layout.javascript, 3)),
    ("pb", Rule("LoremIpsum", "EFFECTIVENESS", residue.lorem_ipsum, 3e-8)),
    ("pb", Rule("SymbolWordRatio", "EFFECTIVENESS", vocabulary.symbols, 0.4, ("#", *_ELLIPSES))),
    ("p", Rule("AlphaWords", "EFFECTIVENESS", vocabulary.alpha_words, 0.6)),
    ("p", Rule("CapitalWords", "UNDERSTANDABILITY", vocabulary.capital_words, 0.2)),
    ("p", Rule("CharNumber", "EFFECTIVENESS", layout.char_number, 100)),
    ("p", Rule("LineEndWithTerminal", "COMPLETENESS", layout.terminals, 0.6, tuple('.!?"。！？'))),
    ("p", Rule("MeanWordLength", "EFFECTIVENESS", vocabulary.mean_word_length, (3, 10))),
    ("p", Rule("SentenceNumber", "COMPLETENESS", layout.sentence_number, (3, 7_500))),
    ("p", Rule("StopWord", "EFFECTIVENESS", vocabulary.stop_words, 0.06)),
    ("p", Rule("UniqueWords", "UNDERSTANDABILITY", vocabulary.unique_words, 0.1)),
    ("p", Rule("WordNumber", "COMPLETENESS", vocabulary.word_number, (20, 100_000))),
)

RULES = {rule.name: rule for _, rule in _TABLE}
GROUPS = {
    group: [rule.name for initials, rule in _TABLE if group[0] in initials]
    for group in ("default", "sft", "pretrain", "benchmark")
} | {"rag": [GROUNDEDNESS], "hallucination": [GROUNDEDNESS]}
# The rules whose marks are regular expressions.
WITH_PATTERNS = ("SpecialCharacter", "IDCard")
