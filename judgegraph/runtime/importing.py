"""Finding what `module:attribute` names."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from judgegraph.runtime.redact import describe_error
from judgegraph.schema.errors import ConfigError


def add_import_folder(folder: Path) -> None:
    """Let `module:attribute` name a module in `folder`, as `python script.py` would."""
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)


def import_attribute(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:
        cause = describe_error(error)
        raise ConfigError(f"Could not import {path!r}. {cause}") from error
