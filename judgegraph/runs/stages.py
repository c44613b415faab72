"""Stages: what each stage of a cascade was asked, and what it settled."""

from dataclasses import dataclass, field

from judgegraph.nodes.cascade import is_a_cascades
from judgegraph.schema.verdict import Verdict


@dataclass
class Stage:
    """`calls` are model calls, those that the cache answered too."""

    name: str
    asked: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    calls: int = 0
    spared: int = 0
    calls_in_errors: int = field(default=0, repr=False)

    @property
    def calls_saved(self) -> int | None:
        """For the cases that it was spared, at its mean without errors. None if it has none."""
        calls, cases = self.calls - self.calls_in_errors, self.asked - self.errors
        return round(self.spared * calls / cases) if cases else None


def count_stages(stages: list[Stage], verdict: Verdict) -> None:
    if not is_a_cascades(verdict):
        return
    given = verdict.details.get("stages")
    names = [child.judge for child in verdict.children]
    if isinstance(given, list):
        names += map(str, given[len(names) :])
    settled = stages[0].asked if stages else 0
    stages += [Stage(name, spared=settled) for name in names[len(stages) :]]
    for stage, child in zip(stages, verdict.children, strict=False):
        stage.asked += 1
        calls = child.usage.calls + child.usage.cache_hits
        stage.calls += calls
        if child.status == "error":
            stage.errors += 1
            stage.calls_in_errors += calls
    last = stages[len(verdict.children) - 1]
    last.passed += verdict.status == "pass"
    last.failed += verdict.status == "fail"
    for stage in stages[len(verdict.children) :]:
        stage.spared += 1
