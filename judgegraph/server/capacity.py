"""Capacity: a bound on work in progress, past which a request is refused at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from judgegraph.server.refusal import Refusal


class Capacity:
    """For one event loop."""

    def __init__(self, size: int, of_what: str) -> None:
        self.size = size
        self.taken = 0
        self._of_what = of_what

    @contextmanager
    def places(self, wanted: int = 1) -> Iterator[int]:
        """As many as are free, up to `wanted`."""
        given = min(wanted, self.size - self.taken)
        if given < 1:
            message = (
                f"The server is at its limit of {self.size:,} {self._of_what} (--concurrency)."
            )
            raise Refusal(429, f"{message} Try again shortly.")
        self.taken += given
        try:
            yield given
        finally:
            self.taken -= given
