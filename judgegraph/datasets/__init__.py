"""Reading cases from files and from Python objects."""
