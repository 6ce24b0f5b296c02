"""Finds where a device's rate changed, and stayed changed."""
