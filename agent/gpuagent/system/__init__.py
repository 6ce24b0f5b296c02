"""Processes, files and the terminal. Nothing here knows of devices or runs."""
