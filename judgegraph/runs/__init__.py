"""Running judges over a dataset: suites, budgets, the store, gates and reports."""
