"""Quantities: the unit that goes with a number."""

import re
from collections import defaultdict

from judgegraph.text.words import plain_words

# Each line is one unit, in its spellings.
_UNITS = """
    % percent
    $ usd dollar
    € eur euro
    £ gbp pound lb
    ¥ jpy yen
    ₹ inr rupee
    cent
    thousand k
    million
    billion bn
    trillion
    second sec
    minute min
    hour hr
    day
    week
    month
    year yr
    mm millimeter millimetre
    cm centimeter centimetre
    meter metre
    km kilometer kilometre
    inch inche
    foot feet ft
    yard
    mile
    mcg microgram
    mg milligram
    g gram
    kg kilogram kilo
    ounce oz
    ton tonne
    ml milliliter millilitre
    liter litre
    gallon
    cup
    teaspoon tsp
    tablespoon tbsp
    °c celsius
    °f fahrenheit
    kb kilobyte
    mb megabyte
    gb gigabyte
    tb terabyte
"""
_UNIT_OF = {spelling: line.split()[0] for line in _UNITS.split("\n") for spelling in line.split()}
_SCALES = {"thousand", "million", "billion", "trillion"}
_QUANTITY = re.compile(r"([$€£¥₹\d][\d,.]{0,20})[ -]?(%|°?[a-z]{1,12})?")


def differ(units: set[str], others: set[str]) -> bool:
    """A unit that one side leaves out is no difference, but a "million" is."""
    is_rescaled = units & others and units & _SCALES != others & _SCALES
    return bool(is_rescaled or (units - others and others - units))


def units_in(text: str) -> dict[str, set[str]]:
    """For the key of each number that has any, its units."""
    units = defaultdict(set)
    for amount, word in _QUANTITY.findall(text.lower()):
        found = [_UNIT_OF[each] for each in (amount[0], word.removesuffix("s")) if each in _UNIT_OF]
        for number in plain_words(amount)[:1] if found else ():
            units[number.key].update(found)
    return dict(units)
