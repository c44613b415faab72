"""Finding personal data and keys. A candidate counts once its checksum or format confirms it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from judgegraph.checks.finding import listed
from judgegraph.checks.patterns import search
from judgegraph.checks.rules.rule import Rule, Sample

IDENTITY_WORDS = (
    r"身\s{0,10}份|identi(?:ty|fication)|resident\s{0,10}registration"
    r"|(?:i\.?d\.?|nric|ic)\s{0,10}(?:number|no|card)",
)
_CHARS_BEFORE = 40
# Not `\b`, which sees no boundary between a Chinese character and a digit.
_START, _END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
_CHINESE_ID = r"[1-9]\d{5}(?:18|19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d{3}[\dXx]"
_AFTER_A_LABEL = r"s?\W{0,3}(?:(?:number|num|no|id|code|is|was|号|码|是|为)\W{0,3}){0,3}$"
_A_REFERENCE = re.compile(
    r"(?:(?<![a-z])(?:order|invoice|tracking|ticket|booking|reservation|confirmation|transaction"
    rf"|reference|ref|serial|sku|isbn|part|model|item)|订单|单号|编号){_AFTER_A_LABEL}",
    re.IGNORECASE,
)
_A_VERSION = re.compile(
    r"(?:(?<![a-z])(?:version|ver|v|release|build|firmware|section|clause|chapter)|版本|==)"
    + _AFTER_A_LABEL,
    re.IGNORECASE,
)
_AN_ADDRESS = re.compile(r"(?<![a-z])(?:ip|ipv4|host|server|address)\b|://|地址", re.IGNORECASE)
_EMAIL_NAME = re.compile(r"[A-Za-z0-9._%+-]{1,64}$")
_EMAIL_HOST = re.compile(r"@(?:[A-Za-z0-9-]{1,63}\.){1,10}[A-Za-z]{2,24}(?![A-Za-z0-9])")
_A_FILE = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")


class Found(NamedTuple):
    start: int
    end: int
    kind: str


def _digits(value: str) -> str:
    return re.sub(r"\D", "", value)


def _is_a_chinese_id(value: str, before: str) -> bool:
    from stdnum.iso7064 import mod_11_2

    return mod_11_2.is_valid(value.upper())


def _is_a_card(value: str, before: str) -> bool:
    from stdnum import luhn

    digits = _digits(value)
    is_issued = digits[0] in "3456" or "2200" <= digits[:4] <= "2720"
    has_length = 13 <= len(digits) <= 19 and (len(digits) > 13 or digits[0] == "4")
    return is_issued and has_length and luhn.is_valid(digits) and _is_no_reference(value, before)


def _is_an_address(value: str, before: str) -> bool:
    """Four single digits are more often a version."""
    parts = [int(part) for part in value.split(".")]
    is_plausible = max(parts) > 9 or _AN_ADDRESS.search(before)
    return max(parts) <= 255 and bool(is_plausible) and not _A_VERSION.search(before)


def _is_no_reference(value: str, before: str) -> bool:
    return not _A_REFERENCE.search(before)


def _is_an_iban(value: str, before: str) -> bool:
    from stdnum import iban
    from stdnum.iso7064 import mod_97_10

    compact = value.replace(" ", "")
    adds_up = mod_97_10.is_valid(compact[4:] + compact[:4])  # Far quicker than the whole test.
    return adds_up and iban.is_valid(compact, check_country=False)


def _is_varied(value: str, before: str) -> bool:
    """Unlike `sk-your-api-key-goes-here` or `sk-xxxxxxxx`."""
    return len(set(value)) > 10 and (value != value.lower() or bool(_digits(value)))


_Kind = tuple[str, re.Pattern[str], Callable[[str, str], bool]]


def _kind(name: str, pattern: str, confirm: Callable[[str, str], bool]) -> _Kind:
    return name, re.compile(f"{_START}(?:{pattern}){_END}", re.ASCII), confirm


_NUMBERS = (
    _kind("Chinese ID number", _CHINESE_ID, _is_a_chinese_id),
    _kind("card number", r"(?<!\d\.)\d{13,19}", _is_a_card),
    _kind("card number", r"\d{4}([ -])(?:\d{4}\1\d{4}\1\d{1,7}|\d{6}\1\d{4,5})", _is_a_card),
    _kind("phone number", r"(?<!\d\.)1[3-9]\d(?:\d{8}|([ -])\d{4}\1\d{4})", _is_no_reference),
    _kind(
        "phone number", r"(?:\([2-9]\d\d\) ?|[2-9]\d\d[-. ])[2-9]\d\d[-.]\d{4}", _is_no_reference
    ),
    _kind(
        "phone number",
        r"\+[1-9]\d{0,14}+(?:[ -]\(?\d{1,10}\)?){0,5}(?![.,]\d)",
        lambda value, _: 10 <= len(_digits(value)) <= 15,
    ),
    _kind(
        "US social security number",
        r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}",
        _is_no_reference,
    ),
    _kind("Chinese passport number", r"[EGP]\d{8}", _is_no_reference),
    _kind("IP address", r"(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)", _is_an_address),
)
_IBAN = _kind("IBAN", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?", _is_an_iban)
_KEY = _kind(
    "API key",
    r"(?:sk-|tvly-|[sr]k_live_|gh[pousr]_|github_pat_|xox[abprs]-|AIza|hf_)[\w-]{20,300}+"
    r"|AKIA[A-Z0-9]{16}",
    _is_varied,
)
# Each kind is looked for only where a cheap search says that it may be.
_MAY_BE_A_NUMBER = re.compile(r"\d[\d ().+-]{6,}+[Xx]?", re.ASCII)
_MAY_BE_AN_IBAN = re.compile(r"\d\d(?<=[A-Z]{2}\d\d)", re.ASCII)
_MAY_BE_A_KEY = re.compile(r"[-_](?<=sk-|ly-|ve_|h[pousr]_|at_|x[abprs]-|hf_)")
_ID_NUMBER = re.compile(f"{_START}{_CHINESE_ID}{_END}", re.ASCII)
_LONG_NUMBER = re.compile(r"\d\d{16}", re.ASCII)


def find_personal_data(text: str) -> list[Found]:
    found = list(_emails(text))
    for stretch in _MAY_BE_A_NUMBER.finditer(text):
        start, end = max(stretch.start() - 1, 0), stretch.end() + 2
        found += (each for kind in _NUMBERS for each in _confirmed(kind, text, start, end))
    if _MAY_BE_AN_IBAN.search(text):
        found += _confirmed(_IBAN, text, 0, len(text))
    if _MAY_BE_A_KEY.search(text) or "AIza" in text or "AKIA" in text:
        found += _confirmed(_KEY, text, 0, len(text))

    apart: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not apart or each.end > apart[-1].end:
            apart.append(each)
    return apart


def masked(text: str) -> str:
    pieces, position = [], 0
    for found in find_personal_data(text):
        pieces += [text[position : found.start], _mask(text, found)]
        position = found.end
    return "".join([*pieces, text[position:]])


def personal_data(sample: Sample, rule: Rule) -> str | None:
    return _reason(sample.text, find_personal_data(sample.text))


def id_card(sample: Sample, rule: Rule) -> str | None:
    """Here the words around it confirm a number, so its checksum need not."""
    text = sample.text
    numbers = list(_ID_NUMBER.finditer(text)) if _LONG_NUMBER.search(text) else []
    if not numbers or not any(search(words, text, ignore_case=True) for words in rule.marks or ()):
        return None
    return _reason(text, [Found(*number.span(), "ID number") for number in numbers])


def _confirmed(kind: _Kind, text: str, start: int, end: int) -> Iterator[Found]:
    name, pattern, confirm = kind
    while match := pattern.search(text, start, end):
        before = text[max(match.start() - _CHARS_BEFORE, 0) : match.start()]
        # A word in capitals after an IBAN looks like its last group.
        readings = [match[0], match[0].rpartition(" ")[0]] if name == "IBAN" else [match[0]]
        value = next((each for each in readings if confirm(each, before)), None)
        if value:
            yield Found(match.start(), match.start() + len(value), name)
        start = match.start() + len(value or " ")


def _emails(text: str) -> Iterator[Found]:
    for host in _EMAIL_HOST.finditer(text):
        name = _EMAIL_NAME.search(text, max(host.start() - 64, 0), host.start())
        # Neither logo@2x.png nor git@example.org:project is anyone's address.
        if name and name[0] != "git" and not host[0].lower().endswith(_A_FILE):
            yield Found(name.start(), host.end(), "email address")


def _mask(text: str, found: Found) -> str:
    """Only a long number keeps its last digits, which tell it from another and no more."""
    if found.kind not in ("card number", "IBAN"):
        return "****"
    return "****" + re.sub("[ -]", "", text[found.start : found.end])[-4:]


def _reason(text: str, found: list[Found]) -> str | None:
    places = (f"{each.kind} {_mask(text, each)} at character {each.start:,}" for each in found)
    return f"Expected no personal data, but found: {listed(places)}." if found else None
