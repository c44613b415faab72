"""Suite: a file that names a dataset, models, judges, gates and limits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from judgegraph.datasets.documents import read_document
from judgegraph.graphs.catalogue import build_judge, find_type, options_of
from judgegraph.graphs.judge import Judge
from judgegraph.llm.model import Model
from judgegraph.runs.dingo.config import is_dingos
from judgegraph.runs.plan import RunSettings
from judgegraph.runs.setup import Setup
from judgegraph.runs.suite_tools import SuiteTools
from judgegraph.runtime.importing import add_import_folder
from judgegraph.runtime.paths import user_path
from judgegraph.schema.errors import ConfigError, unknown

_MAX_NESTING = 8
# The `tools` of these are the names of the agent's own.
_ABOUT_A_RUNS_TOOLS = ("tools_called", "tools_not_called", "tool_order")


class Suite(RunSettings):
    dataset: Path
    models: dict[str, Model] = Field(default_factory=dict)
    tools: dict[str, dict[str, Any]] = Field(default_factory=dict)
    judges: dict[str, dict[str, Any]]

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if value is not None}

    @field_validator("judges")
    @classmethod
    def _each_has_a_type(cls, judges: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, options in judges.items():
            if not isinstance(options.get("type"), str):
                raise ValueError(f"{name} needs a type. `judgegraph list` shows them.")
        return judges

    def setup(self, folder: Path) -> Setup:
        """The paths of tools are read from `folder`."""
        judges, tools = {}, SuiteTools(self.tools, folder)
        for name, entry in self.judges.items():
            try:
                judges[name] = self._build(entry, tools, [name])
            except ConfigError as error:
                raise ConfigError(f"judges.{name}: {error}") from error
        tools.refuse_unused()
        return Setup(self, self.dataset, judges)

    def _members(self, given: Any, tools: SuiteTools, within: list[str]) -> Any:
        """Each is written out, or is the key of another of the suite's judges."""
        if isinstance(given, dict):
            return {name: self._member(entry, tools, within) for name, entry in given.items()}
        listed = given if isinstance(given, list) else [given]
        judges = [self._member(entry, tools, within) for entry in listed]
        for entry, judge in zip(listed, judges, strict=True):
            if isinstance(entry, str) and not isinstance(
                find_type(self.judges[entry]["type"]), Judge
            ):
                judge.spec.name = entry
        return judges

    def _member(self, entry: Any, tools: SuiteTools, within: list[str]) -> Judge:
        if len(within) > _MAX_NESTING or entry in within:
            raise ConfigError(f"It holds itself, or judges nested over {_MAX_NESTING} deep.")
        if isinstance(entry, str):
            if entry not in self.judges:
                raise ConfigError(
                    f"{unknown('judge', entry, self.judges)} A type is written {{type: ...}}."
                )
            return self._build(self.judges[entry], tools, [*within, entry])
        if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
            raise ConfigError("Each of its judges needs a type, or is the name of another judge.")
        return self._build(entry, tools, [*within, ""])

    def _build(self, entry: dict[str, Any], tools: SuiteTools, within: list[str]) -> Judge:
        options = dict(entry)
        type = options.pop("type")
        if options.get("tools") is not None and type not in _ABOUT_A_RUNS_TOOLS:
            options["tools"] = tools.listed(options["tools"])
        if options.get("judges") is not None:
            options["judges"] = self._members(options["judges"], tools, within)
        if "name" in options:
            raise ConfigError("A judge is named by its key under `judges`. Remove `name`.")
        if options.get("model") is not None:
            options["model"] = self._model_named(str(options["model"]))
        elif "default" in self.models and "model" in options_of(find_type(type)):
            options.setdefault("model", self.models["default"])
        elif "model" not in options and "model" in options_of(find_type(type)):
            self._refuse_unused_models()
        return build_judge(type, options)

    def _refuse_unused_models(self) -> None:
        """A misspelt `default` must not quietly leave a judge without its model."""
        used = list(_models_named_in(list(self.judges.values())))
        if unused := [name for name in self.models if name not in used]:
            raise ConfigError(
                f"It has no model, and no judge uses models.{unused[0]}. Did you mean to call "
                f"that 'default'? Otherwise set `model: {unused[0]}`, or `model: null` for none."
            )

    def _model_named(self, name: str) -> Model:
        if name not in self.models:
            shown = name if not name.startswith("{") else "{...}"
            raise ConfigError(f"{unknown('model', shown, self.models)} Define it under `models`.")
        return self.models[name]


def _models_named_in(entry: Any) -> Iterator[Any]:
    if isinstance(entry, dict):
        yield entry.get("model")
    for inner in (
        entry.values() if isinstance(entry, dict) else entry if isinstance(entry, list) else ()
    ):
        yield from _models_named_in(inner)


def load_setup(path: Path) -> Setup:
    """From a suite, or from a Dingo configuration."""
    add_import_folder(path.parent)
    document = read_document(path)
    try:
        if is_dingos(document):
            from judgegraph.runs.dingo.setup import setup_from_dingo

            return setup_from_dingo(document, path.parent)
        if not isinstance(document, dict) or not document.keys() & {"dataset", "judges"}:
            raise ConfigError(
                "Expected a suite, with `dataset` and `judges`. For a dataset, add --judge."
            )
        suite = Suite(**document)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    dataset = path.parent / user_path(suite.dataset)
    return suite.model_copy(update={"dataset": dataset, "name": suite.name or path.stem}).setup(
        path.parent
    )
