"""Reading a YAML or JSON file that a person wrote."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from judgegraph.schema.errors import ConfigError
from judgegraph.schema.plain import unique_keys

MAX_DOCUMENT_CHARS = 2_000_000
MAX_VALUES = 100_000


def read_document(path: Path) -> Any:
    """Errors name the line but never quote it, since it may hold a key."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_DOCUMENT_CHARS + 1)
        if len(text) > MAX_DOCUMENT_CHARS:
            raise ValueError(f"The file is over the limit of {MAX_DOCUMENT_CHARS:,} characters")
        if path.suffix.lower() == ".json":
            return json.loads(text, object_pairs_hook=unique_keys)
        return yaml.load(text, _Loader)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: The file is not in UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{path}: The file is nested too deeply.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        before, space, _ = text.partition("\xa0")
        line = before.count("\n") + 1
        hint = (
            f" Line {line} holds a no-break space, which YAML reads as a letter." if space else ""
        )
        place = f", line {mark.line + 1}" if mark else ""
        raise ConfigError(f"{path}{place}: Not valid YAML: {error.problem}.{hint}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {error}.") from None


class _Loader(yaml.SafeLoader):
    """Keys are text and unique, `yes` and `no` are words, and aliases cannot multiply a file."""

    def construct_document(self, node: yaml.Node) -> Any:
        waiting, values = [node], 0
        while waiting:
            current, values = waiting.pop(), values + 1
            if values + len(waiting) > MAX_VALUES:
                raise ValueError(f"With its aliases, the file has over {MAX_VALUES:,} values")
            if isinstance(current, yaml.MappingNode):
                _check_keys(current)
                waiting += [value for _, value in current.value]
            elif isinstance(current, yaml.SequenceNode):
                waiting += current.value
        return super().construct_document(node)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_word = tag.endswith(":bool") and not re.fullmatch("true|false", value, re.IGNORECASE)
        return self.DEFAULT_SCALAR_TAG if is_word or tag.endswith(":timestamp") else tag


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in seen:
            problem = "a key must be text, and may appear only once"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)
        if not key.tag.endswith(":merge"):
            key.tag = yaml.SafeLoader.DEFAULT_SCALAR_TAG
