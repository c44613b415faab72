"""Which traces are sampled."""

import hashlib


def is_sampled(trace_id: str, rate: float) -> bool:
    """The same in every process. What one rate takes, a higher one takes too."""
    hashed = hashlib.sha256(trace_id.encode(errors="replace")).digest()
    return int.from_bytes(hashed[:8]) < rate * 2**64
