"""The one renderer of the pages in `templates/`. Every value is escaped."""

import json
from collections import defaultdict
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from judgegraph.nodes.panel import META_JUDGE
from judgegraph.pages.charts import numbers_in
from judgegraph.pages.highlights import pieces_of
from judgegraph.production.trends import rates_in
from judgegraph.runs.rates import ABOUT_MEMBERS
from judgegraph.runs.wording import (
    dollars,
    moment,
    name_of,
    percent,
    spending,
    with_interval,
)
from judgegraph.schema.verdict import Verdict
from judgegraph.text.plurals import counted


def render(page: str, /, **values: Any) -> str:
    return _environment().get_template(f"{page}.html").render(**values)


def link(*path: Any, **query: Any) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    address = "/" + "/".join(quote(str(part), safe="") for part in path)
    return f"{address}?{urlencode(given)}" if given else address


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("judgegraph.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(link=link, pieces_of=pieces_of, ABOUT_MEMBERS=ABOUT_MEMBERS)
    environment.globals.update(numbers_in=numbers_in, rates_in=rates_in)
    environment.filters.update(
        counted=counted,
        dollars=dollars,
        percent=percent,
        with_interval=with_interval,
        number="{:,}".format,
        plain="{:g}".format,
        moment=moment,
        name_of=name_of,
        spending=spending,
        as_json=lambda data: json.dumps(data, ensure_ascii=False),
        clipped=lambda text, chars: text if len(text) <= chars else f"{text[:chars]}…",
        rounds=_rounds,
    )
    return environment


def _rounds(verdict: Verdict) -> list[tuple[str, list[Verdict]]]:
    """A panel's votes under the title of each round. Empty for any other judge."""
    rounds = defaultdict(list)
    for vote in verdict.children if "first_agreement" in verdict.details else ():
        number = vote.details.get("round")
        title = f"Round {number}: {'each alone' if number == 1 else 'after reading the others'}"
        rounds["The last word" if META_JUDGE in vote.details else title].append(vote)
    return list(rounds.items())
