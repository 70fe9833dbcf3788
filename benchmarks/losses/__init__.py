"""Losses turn outputs and a batch into a scalar. Every module here is found by the registry."""
