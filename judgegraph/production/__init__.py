"""Sampling live traffic, and judging it and large runs on workers."""
