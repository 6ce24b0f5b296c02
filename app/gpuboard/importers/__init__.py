"""Importing files. Each format gives plain timings, which are grouped into runs and stored.

To add a format, write a module whose `read` turns bytes into `FileContents`, and list it in `formats.py`.
"""
