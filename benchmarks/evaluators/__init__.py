"""Evaluators turn a frozen network and data into figures. Every module here is found by the registry."""
