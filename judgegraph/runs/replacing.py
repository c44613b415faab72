"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `file` if the block ends well.

    A link, a device, a pipe, or a file in a folder that takes no new one is written in place.
    """
    is_plain = not file.is_symlink() and (file.is_file() or not file.exists())
    if not (is_plain and os.access(file.parent, os.W_OK)):
        yield file
        return
    new = file.with_name(f".{file.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        if file.exists():
            new.touch()
            shutil.copymode(file, new)
        yield new
        shutil.move(new, file)  # Unlike a rename, it copes with a file that is mounted by itself.
    finally:
        new.unlink(missing_ok=True)
