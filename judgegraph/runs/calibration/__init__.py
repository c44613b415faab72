"""Holding a judge to people's labels."""
