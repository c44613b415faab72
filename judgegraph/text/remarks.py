"""Recognising sentences that state no fact: questions, courtesies and "I cannot tell".

A sentence wrongly taken for a remark would go unchecked, so each pattern must match all of it.
"""

import re

_SOURCE = (
    r"(?:(?:the|these|this|those|your|my) )?(?:(?:given|provided|available|above) )?"
    r"(?:contexts?|passages?|documents?|texts?|sources?|information|articles?|data)"
    r"(?: (?:given|provided|available|above))?"
)
_OPENING = (
    r"(?:(?:however|therefore|unfortunately|sorry|i'm sorry|i am sorry|i apologi[sz]e|note"
    rf"|(?:based on|according to|from) {_SOURCE})[,:]? (?:but )?)*"
)
# A topic is the rest of one clause. A second clause could carry a fact.
_NEW_CLAUSE = r"(?:but|because|although|though|so|since|however|yet|that \w+|and (?:it|they))\b"
_TOPIC = rf"(?: (?!{_NEW_CLAUSE})[^\s,;:—]+)*"
_INFORMATION = r"(?:\w+ ){0,3}(?:information|details?|answer|mention)"
_DECLINES = (
    rf"(?:the |this |these |it |they )(?:\w+ ){{0,3}}(?:does not|doesn't|do not|don't) "
    rf"(?:\w+ly )?(?:say|mention|specify|state|(?:provide|contain|include|give) {_INFORMATION})",
    r"(?:i|we)(?: do not| don't) (?:know|have " + _INFORMATION + ")",
    r"(?:(?:i|we) ?(?:cannot|can't|can not|could not|couldn't|(?:am|'m|are) (?:unable|not able) to)"
    r"|(?:it is )?unable to|it is not possible to) (?:answer|tell|say|find|determine|help|provide)",
    r"(?:i am|i'm) not sure",
    rf"there is (?:no|not enough) {_INFORMATION}",
    r"(?:that|this|it) is not (?:stated|mentioned|specified)",
)
_COURTESY = (
    r"(?:sure|certainly|of course|okay|ok|hello|hi|sorry|i'm sorry|thanks|thank you(?: for asking)?"
    r"|you're welcome|(?:good|great) question|good luck|enjoy|n/a"
    r"|(?:i'm |i'd be |i am )?(?:happy|glad) to help(?: you)?(?: with that)?"
    r"|(?:i )?hope (?:this|that) helps(?: you)?"
    r"|(?:please )?(?:let me know|feel free to ask) if you (?:have|need)(?: \w+){1,7})"
)
_REMARK = re.compile(
    rf"{_OPENING}(?:{'|'.join(_DECLINES)}){_TOPIC}[.!]*"
    rf"|{_COURTESY}(?:[,!.] {_COURTESY})*[.!]*"
    rf"|(?:{_COURTESY}[,!] )?{_OPENING}(?:here is|here are|here's){_TOPIC}:"
    r"|(?:who|what|when|where|why|how|which|can|could|would|shall|may|is there|do you)"
    rf"{_TOPIC}\?"
)
_MAX_REMARK_CHARS = 400
_NUMBERING = re.compile(
    r"^[\W_]{0,4}(?:step \d{1,3}\b|\d{1,3}[.)](?=[\s*]+\S))"
    r"|\[\d{1,3}(?:, ?\d{1,3}){0,9}\]"
    r"|\b(?:passage|source|document|context)s? \d{1,2}(?:(?:,| and|, and| &) \d{1,2}){0,9}\b",
    re.IGNORECASE,
)


def states_nothing(sentence: str) -> bool:
    if not any(character.isalnum() for character in sentence):
        return True
    if len(sentence) > _MAX_REMARK_CHARS:
        return False
    plain = " ".join(sentence.casefold().replace("’", "'").split()).strip('*_()" ')
    return _REMARK.fullmatch(plain) is not None


def without_numbering(sentence: str) -> str:
    """The sentence without list numbers and citation marks, which are not facts."""
    return _NUMBERING.sub(" ", sentence)
