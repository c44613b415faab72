"""Seats: who is on a panel, under which name and with what weight."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from judgegraph.criteria.brief import Brief
from judgegraph.graphs.judge import Judge
from judgegraph.graphs.members import check_count, named_judges, node_name
from judgegraph.llm.model import client_for
from judgegraph.nodes.evaluator import Evaluator
from judgegraph.nodes.panel import META_JUDGE
from judgegraph.schema.criterion import Wording
from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.schema.settings import Settings

Weight = Annotated[float, Field(gt=0, le=1_000_000)]
Weights = Sequence[Weight] | Mapping[str, Weight]


class _Seat(Settings):
    model: Any
    prompt: Wording | None = None
    name: Wording | None = None


class Seats:
    """`evaluators` and `judges` are by the names of their nodes."""

    def __init__(
        self, brief: Brief | None, evaluators: Any, judges: Any, meta: Any, weights: Weights | None
    ) -> None:
        self._brief = brief
        self._taken = {META_JUDGE}
        self._twins: Counter[tuple[str, str | None]] = Counter()
        self.evaluators: dict[str, Evaluator] = {}
        self.judges: dict[str, tuple[str, Judge]] = {}

        members: list[tuple[str | None, Any]] = [(None, each) for each in _listed(evaluators)]
        members += [] if judges is None else named_judges(judges)
        if not members:
            raise ConfigError("A panel needs evaluators, each a model, or judges.")
        check_count(len(members))
        names = [self._seat(number, *member) for number, member in enumerate(members)]
        self.weights = _by_name(weights, names)
        if isinstance(meta, list | tuple | Judge):
            raise ConfigError("meta_judge: Expected one model, or one `model` and `prompt`.")
        self.meta = None if meta is None else self._evaluator(meta, META_JUDGE)

    def private(self) -> set[str]:
        """The judges whose reasons may hold hidden fields, or the names of other voters."""
        seen = {"output", *(self._brief.showing.paths if self._brief else ())}
        return {
            name
            for name, judge in self.judges.values()
            if not seen.issuperset(judge.spec.reads)
            or any(spec.type == "panel" for spec in judge.spec.with_members())
        }

    def _seat(self, number: int, name: str | None, member: Any) -> str:
        if isinstance(member, Judge):
            name = self._free(name or member.spec.name)
            self.judges[node_name(number, member.spec.type)] = (name, member)
            return name
        evaluator = self._evaluator(member, f"evaluators.{number}")
        self.evaluators[node_name(number, "evaluator")] = evaluator
        return evaluator.name

    def _evaluator(self, given: Any, place: str) -> Evaluator:
        try:
            if self._brief is None:
                raise ConfigError("A model on a panel needs the panel's criterion to judge by.")
            seat = _Seat(**given) if isinstance(given, Mapping) else _Seat(model=given)
            client = client_for(seat.model)
        except ConfigError as error:
            raise ConfigError(f"{place}: {error}") from None
        name = META_JUDGE if place == META_JUDGE else self._free(seat.name or client.name)
        twin = self._twins[client.identity, seat.prompt]
        self._twins[client.identity, seat.prompt] += 1
        return Evaluator(name, client, seat.prompt, self._brief, twin)

    def _free(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted} {number}"
        self._taken.add(name)
        return name


def _listed(given: Any) -> Sequence[Any]:
    if given is None:
        return ()
    return given if isinstance(given, list | tuple) else [given]


def _by_name(weights: Weights | None, names: Sequence[str]) -> dict[str, float]:
    if weights is None or isinstance(weights, Mapping):
        given = weights or {}
        if strangers := [name for name in given if name not in names]:
            raise ConfigError(f"weights: {unknown('member', strangers[0], names)}")
        return {name: given.get(name, 1.0) for name in names}
    if len(weights) != len(names):
        raise ConfigError(
            f"weights: Expected {len(names)}, one for each member, found {len(weights)}."
        )
    return dict(zip(names, weights, strict=True))
