"""Texts that are written to trip each rule: its fault in every strength, among plain sentences."""

import random
from collections.abc import Callable

from stdnum import luhn
from stdnum.iso7064 import mod_11_2

WORDS = (
    "the museum opens at ten and a guide shows visitors its old maps while children draw in "
    "their garden behind this quiet hall of paintings"
).split()
EACH = 60


def texts_by_rule() -> dict[str, list[str]]:
    """Each writer gets a strength from 0 to 59, which takes it across the rule's threshold."""
    pick = random.Random(0)

    def words(count: int) -> str:
        return " ".join(pick.choices(WORDS, k=count))

    def prose(sentences: int) -> str:
        return " ".join(f"{words(9).capitalize()}." for _ in range(sentences))

    def lines(marked: int, mark: Callable[[str], str], total: int = 20) -> str:
        made = [mark(words(6)) for _ in range(marked)] + [prose(1) for _ in range(total - marked)]
        return "\n".join(pick.sample(made, len(made)))

    def among(count: int, *tokens: str, others: int = 40) -> str:
        made = [*pick.choices(tokens, k=count), *pick.choices(WORDS, k=others)]
        return " ".join(pick.sample(made, len(made))) + "."

    def digits(count: int) -> str:
        return "".join(pick.choices("0123456789", k=count))

    def chinese_id() -> str:
        body = f"110105{pick.randint(1950, 2010)}0{pick.randint(1, 9)}1{digits(4)}"
        return body + mod_11_2.calc_check_digit(body)

    def card() -> str:
        body = f"4{digits(14)}"
        return body + luhn.calc_check_digit(body)

    def identity(n: int) -> str:
        label = ["ID number", "身份证", "Identity", "Code"][n % 4]
        return f"{label} {chinese_id() if n % 5 else digits(9)}"

    def personal(n: int) -> str:
        return [
            f"Write to visitor{n}@example.org",
            f"Pay with {card()}",
            f"The form says {chinese_id()}",
            f"Call 138{digits(8)}",
            f"SSN 2{digits(2)}-4{digits(1)}-1{digits(3)}",
            f"Passport E{digits(8)}",
            f"It came from 203.0.113.{n}",
            f"Room {digits(4)}",
            f"Get version 1.2.3.{n}",
            f"Your order 139{digits(8)} is here",
            f"Call (415) 555-{digits(4)}",
            "Pay to GB82 WEST 1234 5698 7654 32",
        ][n % 12]

    writers: dict[str, Callable[[int], str]] = {
        "ColonEnd": lambda n: prose(2) + [":", " Here:", ": yes", "", ":\n", "："][n % 6],
        "ContentNull": lambda n: " \n\t"[n % 3] * (n // 2) + "x" * (n % 2),
        "DocRepeat": lambda n: f"{prose(1)} " * (1 + n // 2) + prose(3),
        "HtmlEntity": lambda n: among(n // 10, "&nbsp;", "&amp;", "&lt", "&gt；", "/?a&ltype=1"),
        "NoPunc": lambda n: f"{prose(1)} {words(85 + n)}. {prose(1)}",
        "SpecialCharacter": lambda n: among(n // 8, "\ufffd", "□", "u200e", "U+2601", "<|im_end|>"),
        "DocFormulaRepeat": lambda n: (
            f"{prose(1)} " + ["$${}$$", r"\({}\)"][n % 2].format("y = " + "x+" * (n // 3) + "1")
        ),
        "IDCard": lambda n: f"{prose(1)} {identity(n)}",
        "PIIDetection": lambda n: f"{prose(1)} {personal(n)}. {prose(1)}",
        "LineStartWithBulletpoint": lambda n: lines(
            20 - n % 6, lambda text: f"{'•▪–-*'[n % 5]} {text}"
        ),
        "LineEndWithEllipsis": lambda n: lines(n // 4, lambda text: text + ["...", "…"][n % 2]),
        "LineJavascriptCount": lambda n: lines(n % 7, lambda text: f"Enable JavaScript {text}", 6),
        "LoremIpsum": lambda n: (
            prose(n) + [" Lorem ipsum dolor.", " LOREM\nIPSUM", " lorem"][n % 3]
        ),
        "SymbolWordRatio": lambda n: among(n, "#", "...", "…", "##"),
        "AlphaWords": lambda n: among(n, "12", "3.5", "%", "(7)", "1,200", "--"),
        "CapitalWords": lambda n: among(
            n // 2, "FREE", "NOW", "USA", others=30 + 170 * (n % 5 == 0)
        ),
        "CharNumber": lambda n: words(5 + n // 2),
        "LineEndWithTerminal": lambda n: lines(
            n // 3, lambda text: text + ["", ",", ":", ")"][n % 4]
        ),
        "MeanWordLength": lambda n: among(n, ["a", "x" * 24][n % 2], others=20),
        "SentenceNumber": lambda n: prose(n // 10 if n < 56 else 7_499 + n % 4),
        "StopWord": lambda n: " ".join(
            pick.choices(["maps", "hall", "garden"], k=50) + ["the", "of"] * (n // 12)
        ),
        "UniqueWords": lambda n: " ".join(pick.choices(WORDS, k=20 + 8 * n)),
        "WordNumber": lambda n: words(n // 2 if n < 58 else 99_999 + n % 2),
    }
    return {name: [write(n) for n in range(EACH)] for name, write in writers.items()}
