"""Reading a user's documents, from a folder or a file, as texts with the names of their sources."""

import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from judgegraph.datasets.files import SUFFIXES, read_file
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.names import normal_name
from judgegraph.schema.plain import as_text
from judgegraph.tools.workspace import is_excluded

MAX_CORPUS_CHARS = 500_000_000
_OF_ROWS = set(SUFFIXES) - {".json"}  # That may also be one document.
_NEEDS_CONVERTING = ".pdf .doc .docx .odt .rtf .ppt .pptx .xls .ods .epub .pages .zip".split()
_MEDIA = ("image/", "audio/", "video/", "font/")
_LEFT_BY_PROGRAMS = (".*", "~$*", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")
_A_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_TEXT_COLUMNS = ("text", "page_content", "content")
_SOURCE_COLUMNS = ("source", "url", "id")


def read_corpus(path: Path, exclude: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A file that holds words we cannot read is an error: its facts would seem to be missing."""
    chars = 0
    for file, name in _files(path, exclude):
        for source, text in _documents(file, name, MAX_CORPUS_CHARS - chars):
            chars += len(text)
            if chars > MAX_CORPUS_CHARS:
                raise ConfigError(f"{path}: Over the limit of {MAX_CORPUS_CHARS:,} characters.")
            yield source, text


def _files(path: Path, exclude: Sequence[str]) -> Iterator[tuple[Path, str]]:
    if not path.is_dir():
        yield path, path.name
        return
    patterns = [*_LEFT_BY_PROGRAMS, *exclude]
    for folder, folders, files in os.walk(path, onerror=_refuse):
        here = Path(folder).relative_to(path)
        folders[:] = sorted(name for name in folders if not is_excluded(here / name, patterns))
        for relative in (here / name for name in sorted([*files, *folders])):
            file = path / relative
            if is_excluded(relative, patterns) or _is_media(file):
                continue
            if file.exists() and not file.resolve().is_relative_to(path.resolve()):
                raise ConfigError(f"{file} is a link that leads out of the folder. Exclude it.")
            if file.is_file():
                yield file, relative.as_posix()


def _is_media(file: Path) -> bool:
    """A .ts file is more often TypeScript than the video that `mimetypes` takes it for."""
    return file.suffix != ".ts" and (mimetypes.guess_type(file)[0] or "").startswith(_MEDIA)


def _refuse(error: OSError) -> None:
    raise ConfigError(f"{error.filename}: {error.strerror}.")


def _documents(file: Path, name: str, max_chars: int) -> Iterator[tuple[str, str]]:
    suffix = file.suffix.lower()
    if suffix in _NEEDS_CONVERTING:
        raise ConfigError(
            f"{file}: A {suffix} file cannot be searched. Save it as text, use a LangChain "
            f"retriever, or leave it out with exclude: ['*{suffix}']."
        )
    if suffix in _OF_ROWS:
        yield from _rows(file, name)
        return
    text = _text_in(file, max_chars)
    if suffix == ".json" and _A_LIST_OF_OBJECTS.match(text):
        yield from _rows(file, name)
    else:
        yield name, text


def _text_in(file: Path, max_chars: int) -> str:
    not_text = ConfigError(f"{file}: The file is not text in UTF-8. Save it so, or exclude it.")
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(max_chars + 1)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text


def _rows(file: Path, name: str) -> Iterator[tuple[str, str]]:
    known = (*_TEXT_COLUMNS, *_SOURCE_COLUMNS)
    for row in read_file(file, lambda column: normal_name(column) in known):
        if row.problem:
            raise ConfigError(f"{file}, {row.place}: {row.problem}")
        cells = {key: as_text(v) for key, v in row.values.items() if v not in (None, "")}
        sources = [v for key, v in cells.items() if normal_name(key) in _SOURCE_COLUMNS]
        place = f"{name}, {row.place}" + (f" ({', '.join(sources)})" if sources else "")
        yield place, _text_of(cells, any(normal_name(key) in _TEXT_COLUMNS for key in row.values))


def _text_of(cells: dict[str, str], has_a_text_column: bool) -> str:
    """The text comes first, so that offsets count from its start. No other column is lost."""
    texts, others = [], []
    for key, value in cells.items():
        if normal_name(key) in _TEXT_COLUMNS:
            texts.append(value)
        elif not (has_a_text_column and normal_name(key) in _SOURCE_COLUMNS):
            others.append(f"{key}: {value}")
    return "\n".join(filter(None, [*texts, "; ".join(others)]))
