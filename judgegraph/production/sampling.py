"""Which traces are sampled."""

import hashlib


def is_sampled(trace_id: str, rate: float) -> bool:
    """The same in every process. What one rate takes, a higher one takes too."""
    if rate in (0, 1):
        return bool(rate)
    hashed = hashlib.blake2b(trace_id.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(hashed) < rate * 2**64
