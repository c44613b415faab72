"""The catalogue of judge types: built in, installed as entry points, or `module:attribute`."""

import inspect
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from judgegraph.graphs.judge import Judge
from judgegraph.graphs.options import bind_options
from judgegraph.runtime.importing import import_attribute
from judgegraph.runtime.redact import describe_error
from judgegraph.schema.errors import ConfigError, unknown

ENTRY_POINT_GROUP = "judgegraph.judges"
_TYPES_BY_MODULE = {
    "hallucination": "hallucination",
    "rubric": "rubric",
    "panel": "panel",
    "pairwise": "pairwise",
    "cascade": "cascade",
    "agent_judge": "agent_judge",
    "fact_check": "fact_check",
    "answer_relevance": "answer_relevance",
    "context_precision": "context_precision",
    "context_recall": "context_recall",
    "text_checks": "equals contains not_contains regex length valid_json json_schema sentiment",
    "run_checks": "tools_called tools_not_called tool_order bounds completed no_loops tool_result",
    "trajectory": "trajectory",
    "expectations": "expectations",
    "rules": "rules",
    "combine": "all_of any_of",
}
_BUILT_IN = {
    name: f"judgegraph.graphs.{module}:{name}"
    for module, names in _TYPES_BY_MODULE.items()
    for name in names.split()
}


def judge_types() -> dict[str, str]:
    """Each type's name, and where its factory is. A plugin cannot replace a built-in type."""
    plugins = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return _BUILT_IN | {name: plugins[name] for name in sorted(plugins.keys() - _BUILT_IN.keys())}


def find_type(type_name: str) -> Any:
    """A factory of judges, or a finished judge."""
    path = (
        type_name if ":" in type_name else _BUILT_IN.get(type_name) or judge_types().get(type_name)
    )
    if path is None:
        raise ConfigError(unknown("judge type", type_name, judge_types()))
    found = import_attribute(path)
    if not isinstance(found, Judge) and not callable(found):
        raise ConfigError(f"{type_name} is a {type(found).__name__}, not a judge or a factory.")
    return found


def options_of(found: Any) -> Mapping[str, inspect.Parameter]:
    return {} if isinstance(found, Judge) else inspect.signature(found).parameters


def build_judge(type_name: str, options: Mapping[str, Any]) -> Judge:
    found = find_type(type_name)
    if isinstance(found, Judge):
        if options:
            raise ConfigError(f"{type_name} is a finished judge. It takes no {', '.join(options)}.")
        return found
    if "case" in options_of(found):
        raise ConfigError(f"{type_name} is a plain function. Put @check above it.")

    bind_options(found, (), options)
    try:
        judge = found(**options)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{type_name} raised {describe_error(error)}") from error
    if not isinstance(judge, Judge):
        raise ConfigError(f"{type_name} returned a {type(judge).__name__}, not a judge.")
    return judge
