"""What code can decide about a text or a run. Nothing here calls a model."""
