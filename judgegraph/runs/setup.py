"""Setup: what a file or the command line says to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from judgegraph.datasets.dataset import Source
from judgegraph.datasets.files import split_sheet
from judgegraph.graphs.judge import Judge
from judgegraph.runs.dingo.results import Layout
from judgegraph.runs.labels import is_a_file
from judgegraph.runs.plan import Plan, RunSettings, Views, make_plan
from judgegraph.runs.suite_judges import SuiteJudges


@dataclass(frozen=True)
class Setup:
    settings: RunSettings
    data: Path | Source
    judges: Mapping[str, Judge]
    views: Views = field(default_factory=dict)
    dingo: Layout = field(default_factory=Layout)
    # Of a suite, to build a judge again with more examples.
    maker: SuiteJudges | None = None
    # How long a queued case may wait for a worker.
    max_wait_days: float = 3

    def files(self) -> list[Path]:
        """Those that a run reads."""
        labels = self.settings.random_labels
        sources = labels.values() if isinstance(labels, dict) else [labels]
        data = self.data if isinstance(self.data, Path) else self.data.path
        named = [data, self.settings.baseline, *(s for s in sources if s and is_a_file(s))]
        return [split_sheet(Path(each))[0] for each in named if each]

    def plan(self, limit: int | None = None) -> Plan:
        return make_plan(self.data, self.judges, self.settings, limit, self.views)
