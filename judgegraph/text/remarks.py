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
# A topic is the rest of one clause, in plain words. A number or a second clause may be a fact.
_NEW_CLAUSE = r"(?:and|but|because|although|though|so|since|however|yet|as|while|that \w+)\b"
_TOPIC = rf"(?: (?!{_NEW_CLAUSE})[^\W\d](?:[^\W\d]|['-])*)*"
_INFORMATION = (
    r"(?:(?:an?|the|any|that|this|enough|sufficient|specific|relevant|further|definitive) ){0,3}"
    r"(?:information|details?|answer|mention)"
    r"(?=$|[.!]| (?:about|on|regarding|of|to|in|from|based|with|without)\b)"
)
_DOES_NOT = r"(?:does not|doesn't|do not|don't) (?:\w+ly )?"
_DECLINES = (
    rf"(?:(?:the|this|these) (?:[^\W\d]+ ){{1,3}}|it |they ){_DOES_NOT}(?:say|mention)",
    rf"{_SOURCE} {_DOES_NOT}(?:say|mention|specify|state|address|answer)",
    rf"{_SOURCE} {_DOES_NOT}(?:provide|contain|include|give) {_INFORMATION}",
    rf"(?:i|we) (?:do not|don't) (?:know|have {_INFORMATION})",
    r"(?:(?:i|we) ?(?:cannot|can't|can not|could not|couldn't|(?:am|'m|are) (?:unable|not able) to)"
    r"|(?:it is )?unable to|it is not possible to) "
    rf"(?:answer|tell|say|determine|help with that|(?:find|provide|give) {_INFORMATION})",
    r"(?:i am|i'm) not sure",
    rf"there is (?:no|not enough) {_INFORMATION}",
    r"(?:that|this|it) is not (?:stated|mentioned|specified)",
)
_LEAD_IN = (
    r"(?:here is|here are|here's) (?:[^\W\d]+ ){0,3}"
    r"(?:summary|summari[sz]ed|overview|answer|steps|list|details|instructions|options|results)"
)
_COURTESY = (
    r"(?:sure|certainly|of course|okay|ok|hello|hi|sorry|i'm sorry|thanks|thank you(?: for asking)?"
    r"|you're welcome|(?:good|great) question|good luck|enjoy(?: your [^\W\d]+)?|n/a"
    r"|(?:i'm |i'd be |i am )?(?:happy|glad) to help(?: you)?(?: with that)?"
    r"|i can help(?: you)?(?: with that)?"
    r"|(?:i )?hope (?:this|that) helps(?: you)?"
    r"|(?:please )?(?:let me know|feel free to ask) if you (?:have|need)(?: [^\W\d]+){1,7})"
)
_REMARK = re.compile(
    rf"{_OPENING}(?:{'|'.join(_DECLINES)}){_TOPIC}[.!]*"
    rf"|{_COURTESY}(?:[,!.] {_COURTESY})*[.!]*"
    rf"|(?:{_COURTESY}[,!] )?{_OPENING}{_LEAD_IN}{_TOPIC}(?: \d+ words{_TOPIC})?:"
    r"|(?:who|what|when|where|why|how|which|can|could|would|shall|may|is there|do you)"
    rf"{_TOPIC}\?"
)
_MAX_REMARK_CHARS = 400
_NUMBERING = re.compile(
    r"^[\W_]{0,4}(?:step \d{1,3}\b|\d{1,2}[.)](?=[\s*]+\S))"
    r"|(?<![:=] )\[\d{1,2}(?:, ?\d{1,2}){0,9}\]"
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
