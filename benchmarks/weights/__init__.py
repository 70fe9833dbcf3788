"""Weights on disk: reading and writing them, what they say of themselves, and moving them between models."""
