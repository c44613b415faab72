"""Routes: the queue that a job goes to. Only a worker with that very judge listens to it."""

import json
from typing import Any

from judgegraph.graphs.judge import Judge
from judgegraph.runs.suite import Suite
from judgegraph.runtime.digest import digest
from judgegraph.schema.errors import ConfigError, unknown


def route_for_runs(judge: Judge) -> str:
    return f"run-{judge.version}"


def live_routes(suite: Suite) -> dict[str, str]:
    """By judge. They follow the suite's words, since an application builds no judge."""
    if not suite.judges:
        raise ConfigError("judges: The suite needs at least one.")
    names = suite.production.judges or list(suite.judges)
    for name in names:
        if name not in suite.judges:
            raise ConfigError(f"production.judges: {unknown('judge', name, suite.judges)}")
    return {name: f"live-{digest([suite.name, _definition(suite, name)])[:16]}" for name in names}


def _definition(suite: Suite, name: str) -> str:
    """Its entry, and those of the judges, tools and models that are named in it, at any depth."""
    models = {key: [str(model.model), model.temperature] for key, model in suite.models.items()}
    sections: list[dict[str, Any]] = [suite.judges, suite.tools, models]
    unused = [entry for section in sections for entry in section.items()]
    text = json.dumps([name, "default"])
    while used := [entry for entry in unused if json.dumps(entry[0]) in text]:
        text += "".join(sorted(map(_in_order, used)))
        unused = [entry for entry in unused if entry not in used]
    return text


def _in_order(entry: tuple[str, Any]) -> str:
    # YAML has keys that are not text, and those cannot be sorted as they are.
    return json.dumps(json.loads(json.dumps(entry, default=str)), sort_keys=True)
