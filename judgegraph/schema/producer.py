"""ProducedBy: the application behind an output."""

from judgegraph.schema.settings import Settings


class ProducedBy(Settings):
    """The application that produced the output."""

    name: str | None = None
    version: str | None = None
    model: str | None = None
