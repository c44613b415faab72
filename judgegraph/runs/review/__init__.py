"""People's labels on verdicts: asking for them, keeping them, and learning from them."""
