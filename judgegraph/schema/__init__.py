"""The data that every other part shares: cases, verdicts and errors."""
