"""The judges' wiring, one judge to a file."""
