"""What Linux tells of a process, and of the machine."""

import os
from pathlib import Path


def cpu_seconds(process: int | str) -> float:
    """With that of its children that have ended."""
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(process: int | str) -> float:
    """In memory now."""
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def idle_seconds() -> float:
    """Of the average core, since the machine started."""
    return float(Path("/proc/uptime").read_text().split()[1]) / (os.cpu_count() or 1)
