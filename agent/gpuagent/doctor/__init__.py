"""Finds out why a device or the server is out of reach, and installs what is missing."""
