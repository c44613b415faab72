"""What repeated attempts at a case say about k of them. Both estimates are unbiased."""

from math import comb


def pass_at_k(passes: int, attempts: int, k: int) -> float:
    """The chance that at least one of k attempts passes (Chen et al., arXiv:2107.03374)."""
    return 1 - comb(attempts - passes, k) / comb(attempts, k)


def pass_hat_k(passes: int, attempts: int, k: int) -> float:
    """The chance that all of k attempts pass (Yao et al., arXiv:2406.12045)."""
    return comb(passes, k) / comb(attempts, k)
