"""Statistics over verdicts."""
