"""Transforms change a batch on the device. Every module here is found by the registry."""
