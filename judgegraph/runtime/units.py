"""Lengths of time, in seconds."""

DAY = 24 * 60 * 60
