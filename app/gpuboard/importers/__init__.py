"""Importing files. Each format gives plain timings, which are grouped into runs and stored.

To add a format, write a module with `recognises(bytes)` and `read(bytes) -> FileContents`, and list it in
`formats.py`.
"""
