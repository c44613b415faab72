"""Criteria as data, their examples, and what a model is shown of a case."""
