"""Cutting text into sentences, passages and words, with offsets."""
